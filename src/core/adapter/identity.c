/* The attributes that the adapter reports, and which host an address handle names. The first GID identifies the host,
 * and each of the others is one of its IP addresses, as on RoCE. */
#include <ifaddrs.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/identity.h"
#include "core/adapter/adapter.h"

enum { LID_MAX = 0xbfff, WIDTH_4X = 2, SPEED_EDR = 32, LINK_UP = 5 };

static struct ibv_device device = {
	.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "shunt0", .dev_name = "shunt0"
};
static union ibv_gid gids[ADAPTER_GIDS];
/* Sequentially consistent: each increment in add_gids publishes an entry to whoever reads the count. */
static _Atomic uint32_t gid_count;
static atomic_bool has_addresses;

union ibv_gid gid_of_address(const union ip_address *address)
{
	const union ip_address v6 = ip_address_for_family(*address, AF_INET6);
	union ibv_gid gid;
	memcpy(&gid, &v6.v6.sin6_addr, sizeof gid);
	return gid;
}

static void add_gids(const struct ifaddrs *all, int family, bool loopback)
{
	for (const struct ifaddrs *one = all; one && gid_count < ADAPTER_GIDS; one = one->ifa_next) {
		const union ip_address address = ip_address_from(one->ifa_addr, sizeof address);
		if (address.any.sa_family == family && ip_address_is_loopback(&address) == loopback &&
		    !(family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))) {
			gids[gid_count] = gid_of_address(&address);
			gid_count++;
		}
	}
}

/* Each network namespace is a host of its own. */
static void find_own_gid(void)
{
	enum { LOCALLY_ADMINISTERED = 0x02 };
	struct stat namespace = { 0 };
	stat("/proc/self/ns/net", &namespace);
	gids[0].global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
	gids[0].global.interface_id = (host_id() + namespace.st_ino) * UINT64_C(0x9e3779b97f4a7c15);
	gids[0].raw[sizeof(uint64_t)] = LOCALLY_ADMINISTERED;
	gid_count = 1;
}

/* Adds the host's IP addresses to the GID table. After a shortage of memory or descriptors the next use tries again;
 * any other failure, as in a sandbox, is final. */
static void find_addresses(void)
{
	int saved = errno;
	struct ifaddrs *all = NULL;
	int error = getifaddrs(&all) == 0 ? 0 : errno;
	errno = saved;
	if (error == ENOMEM || error == ENOBUFS || error == EMFILE || error == ENFILE)
		return;
	leaf_lock(LEAF_DEVICES);
	for (int loopback = 0; loopback < 2 && !has_addresses; loopback++) {
		add_gids(all, AF_INET, loopback);
		add_gids(all, AF_INET6, loopback);
	}
	has_addresses = true;
	leaf_unlock(LEAF_DEVICES);
	freeifaddrs(all);
}

static const union ibv_gid *gid_table(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_own_gid);
	if (unlikely(!has_addresses))
		find_addresses();
	return gids;
}

int adapter_gid_index(const union ibv_gid *gid)
{
	const union ibv_gid *table = gid_table();
	for (uint32_t i = 0; i < gid_count; i++)
		if (memcmp(&table[i], gid, sizeof *gid) == 0)
			return (int)i;
	return -1;
}

uint16_t adapter_lid(void)
{
	return (uint16_t)(1 + (gid_table()->global.interface_id >> 32) % LID_MAX);
}

struct in6_addr this_host(void)
{
	return (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff, IN_LOOPBACKNET, 0, 0, 1 } };
}

bool host_is_this(const struct in6_addr *host)
{
	const struct in6_addr here = this_host();
	return IN6_ARE_ADDR_EQUAL(host, &here);
}

struct in6_addr host_of_address(const union ip_address *address)
{
	const union ibv_gid gid = gid_of_address(address);
	bool is_here = ip_address_is_loopback(address) || ip_address_is_any(address) || adapter_gid_index(&gid) >= 0;
	return is_here ? this_host() : ip_address_for_family(*address, AF_INET6).v6.sin6_addr;
}

bool host_of_ah(const struct ibv_ah_attr *ah_attr, struct in6_addr *out)
{
	union ip_address address = { .v6.sin6_family = AF_INET6 };
	memcpy(&address.v6.sin6_addr, &ah_attr->grh.dgid, sizeof ah_attr->grh.dgid);
	*out = ah_attr->is_global ? host_of_address(&address) : this_host();
	if (!ah_attr->is_global)
		return ah_attr->dlid == adapter_lid();
	return !IN6_IS_ADDR_LINKLOCAL(out) && !IN6_IS_ADDR_MULTICAST(out) && !ip_address_is_any(&address);
}

int ah_check(const struct ibv_ah_attr *ah_attr)
{
	gid_table();
	if (ah_attr->port_num != ADAPTER_PORT)
		return misuse(-EINVAL, "an address names port %u, and the only one is %d", ah_attr->port_num,
		              ADAPTER_PORT);
	if (ah_attr->is_global && ah_attr->grh.sgid_index >= gid_count)
		return misuse(-EINVAL, "an address names GID index %u, and the last is %u", ah_attr->grh.sgid_index,
		              gid_count - 1);
	return 0;
}

struct ibv_device *shunt_adapter_device(void)
{
	return &device;
}

void shunt_adapter_describe(struct ibv_device_attr *out)
{
	*out = (struct ibv_device_attr){
		.fw_ver = SHUNT_VERSION,
		.node_guid = gid_table()->global.interface_id,
		.sys_image_guid = gid_table()->global.interface_id,
		.max_mr_size = SSIZE_MAX,
		.page_size_cap = ~((uint64_t)sysconf(_SC_PAGESIZE) - 1),
		.max_qp = QP_INDEXES - 3,
		.max_qp_wr = ADAPTER_QUEUE_MAX,
		.device_cap_flags =
			IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = ADAPTER_SGE_MAX,
		.max_sge_rd = ADAPTER_SGE_MAX,
		.max_cq = INT_MAX,
		.max_cqe = ADAPTER_CQ_MAX,
		.max_mr = ADAPTER_REGIONS_MAX - 1,
		.max_pd = INT_MAX,
		.max_qp_rd_atom = ADAPTER_READS_MAX,
		.max_res_rd_atom = ADAPTER_READS_MAX * QP_INDEXES,
		.max_qp_init_rd_atom = ADAPTER_READS_MAX,
		/* Our atomics are the processor's, but a program that relied on that would fail on most devices. */
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mcast_grp = ADAPTER_GROUPS_MAX,
		.max_mcast_qp_attach = QP_INDEXES,
		.max_total_mcast_qp_attach = ADAPTER_GROUPS_MAX * QP_INDEXES,
		.max_ah = INT_MAX,
		.max_srq = INT_MAX,
		.max_srq_wr = ADAPTER_QUEUE_MAX,
		.max_srq_sge = ADAPTER_SGE_MAX,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
}

int shunt_adapter_describe_port(uint32_t port, struct ibv_port_attr *out)
{
	if (port != ADAPTER_PORT)
		return misuse(-EINVAL, "the program asked about port %u, and the only one is %d", port, ADAPTER_PORT);
	uint16_t lid = adapter_lid();
	*out = (struct ibv_port_attr){
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = (int)gid_count,
		.port_cap_flags = IBV_PORT_CM_SUP,
		.max_msg_sz = ADAPTER_MESSAGE_MAX,
		.pkey_tbl_len = 1,
		.lid = lid,
		.sm_lid = lid,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = LINK_UP,
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	return 0;
}

int shunt_adapter_gid(uint32_t port, uint32_t index, union ibv_gid *out)
{
	const union ibv_gid *table = gid_table();
	if (port != ADAPTER_PORT || index >= gid_count)
		return -EINVAL;
	*out = table[index];
	return 0;
}
