/* The attributes that the adapter reports, and which host an address handle names. The LID and the first GID hold the
 * host's first IPv4 address, in part and in whole, so that peers can find it by either. Each other GID is one of its IP
 * addresses, as on RoCE. */
#include <ifaddrs.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/identity.h"
#include "core/adapter/adapter.h"

/* A LID is one more than these low bits of an IPv4 address. */
enum { LID_ADDRESS_BITS = 0x7fff };
/* The first byte of a GUID or a vendor id that no vendor has been assigned. */
enum { LOCALLY_ADMINISTERED = 0x02, VENDOR_ID = LOCALLY_ADMINISTERED << 16 | 0x5348 };
enum { GUID_AT = 8, IPV4_AT = 12 }; /* in a GID */
enum { HAS_CARRIER = 1 << 16 };     /* IFF_LOWER_UP, whose header clashes with libc's */
enum { WIDTH_4X = 2, SPEED_EDR = 32, LINK_UP = 5 };

/* rdma-core and its providers take a device to be the start of a larger struct of their own. */
static struct {
	struct ibv_device public;
	char zeros[KIB];
} device = { .public = { .node_type = IBV_NODE_CA,
	                 .transport_type = IBV_TRANSPORT_IB,
	                 .name = "shunt0",
	                 .dev_name = "uverbs0",
	                 .dev_path = "/sys/class/infiniband_verbs/uverbs0",
	                 .ibdev_path = "/sys/class/infiniband/shunt0" } };
/* The host's first IPv4 address but for loopback, or 0, and its netmask; in host order. Set before `has_addresses`. */
static _Atomic uint32_t own_ipv4, own_netmask;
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
	struct stat namespace = { 0 };
	stat("/proc/self/ns/net", &namespace);
	gids[0].global.subnet_prefix = htobe64(UINT64_C(0xfe80) << 48);
	gids[0].global.interface_id = (host_id() + namespace.st_ino) * UINT64_C(0x9e3779b97f4a7c15);
	gids[0].raw[GUID_AT] = LOCALLY_ADMINISTERED;
	memset(&gids[0].raw[IPV4_AT], 0, sizeof(struct in_addr));
	gid_count = 1;
}

static void find_own_ipv4(const struct ifaddrs *all)
{
	for (const struct ifaddrs *one = all; one && !own_ipv4; one = one->ifa_next) {
		const union ip_address address = ip_address_from(one->ifa_addr, sizeof address);
		if (address.any.sa_family != AF_INET || ip_address_is_loopback(&address) ||
		    !(one->ifa_flags & HAS_CARRIER))
			continue;
		own_netmask = ntohl(ip_address_from(one->ifa_netmask, sizeof address).v4.sin_addr.s_addr);
		own_ipv4 = ntohl(address.v4.sin_addr.s_addr);
		memcpy(&gids[0].raw[IPV4_AT], &address.v4.sin_addr, sizeof address.v4.sin_addr);
	}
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
	if (!has_addresses)
		find_own_ipv4(all);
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
	const uint32_t guid_start = (uint32_t)(be64toh(gid_table()->global.interface_id) >> 32);
	return (uint16_t)(1 + ((own_ipv4 ? own_ipv4 : guid_start) & LID_ADDRESS_BITS));
}

/* The address that a LID stands for in this host's subnet, in host order; or 0. */
static uint32_t ipv4_of_lid(uint16_t lid)
{
	const uint32_t address = (own_ipv4 & ~(uint32_t)LID_ADDRESS_BITS) | (lid - 1U);
	return own_ipv4 && lid - 1U <= LID_ADDRESS_BITS && !((address ^ own_ipv4) & own_netmask) ? address : 0;
}

uint16_t lid_of_host(const struct in6_addr *host)
{
	const uint32_t address = IN6_IS_ADDR_V4MAPPED(host) ? ntohl(host->s6_addr32[3]) : 0;
	const uint16_t lid = (uint16_t)(1 + (address & LID_ADDRESS_BITS));
	return host_is_this(host) ? adapter_lid() : address && ipv4_of_lid(lid) == address ? lid : 0;
}

bool host_has_only_loopback(void)
{
	union ip_address first = { .v6.sin6_family = AF_INET6 };
	memcpy(&first.v6.sin6_addr, &gid_table()[1], sizeof first.v6.sin6_addr);
	return gid_count == 1 || ip_address_is_loopback(&first);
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

/* Another host may have one of this host's addresses, but cannot be reached by it. */
static bool other_host_of_ipv4(uint32_t in_host_order, struct in6_addr *out)
{
	const union ip_address address = { .v4 = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(in_host_order) } };
	*out = host_of_address(&address);
	return !host_is_this(out);
}

bool host_of_ah(const struct ibv_ah_attr *ah_attr, struct in6_addr *out)
{
	const union ibv_gid *gid = &ah_attr->grh.dgid;
	union ip_address address = { .v6.sin6_family = AF_INET6 };
	memcpy(&address.v6.sin6_addr, gid, sizeof *gid);
	*out = ah_attr->is_global ? host_of_address(&address) : this_host();
	if (!ah_attr->is_global)
		return ah_attr->dlid == adapter_lid() || other_host_of_ipv4(ipv4_of_lid(ah_attr->dlid), out);
	if (IN6_IS_ADDR_LINKLOCAL(out))
		return gid->raw[GUID_AT] == LOCALLY_ADMINISTERED && other_host_of_ipv4(ntohl(out->s6_addr32[3]), out);
	return !IN6_IS_ADDR_MULTICAST(out) && !ip_address_is_any(&address);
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
	return &device.public;
}

void shunt_adapter_describe(struct ibv_device_attr *out)
{
	*out = (struct ibv_device_attr){
		.fw_ver = SHUNT_VERSION,
		.node_guid = gid_table()->global.interface_id,
		.sys_image_guid = gid_table()->global.interface_id,
		.max_mr_size = SSIZE_MAX,
		.page_size_cap = ~((uint64_t)sysconf(_SC_PAGESIZE) - 1),
		.vendor_id = VENDOR_ID,
		.vendor_part_id = 1,
		.max_qp = QP_INDEXES - 3,
		.max_qp_wr = ADAPTER_QUEUE_MAX,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID |
		                    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
		                    IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		.max_sge = ADAPTER_SGE_MAX,
		.max_sge_rd = ADAPTER_SGE_MAX,
		.max_cq = INT_MAX,
		.max_cqe = ADAPTER_CQ_MAX,
		.max_mr = ADAPTER_REGIONS_MAX - 1,
		.max_mw = ADAPTER_REGIONS_MAX - 1,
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
		.gid_tbl_len = ADAPTER_GIDS,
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
	if (port != ADAPTER_PORT || index >= ADAPTER_GIDS)
		return -EINVAL;
	*out = index < gid_count ? table[index] : (union ibv_gid){ 0 };
	return index < gid_count ? 0 : -ENODATA;
}
