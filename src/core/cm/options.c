/* What a program may set on an id. */
#include "core/cm/manager.h"

enum {
	WANTED_PATH_FLAGS = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
	SELECTOR_SHIFT = 6,
	VALUE_MASK = (1 << SELECTOR_SHIFT) - 1,
	FLOW_LABEL_SHIFT = 8,
	FLOW_LABEL_MASK = 0xfffff,
	SERVICE_LEVEL_MASK = 0xf,
};

static int set_type_of_service(struct id *id, int value)
{
	id->type_of_service = (uint8_t)value;
	id->has_type_of_service = true;
	return 0;
}

static int set_reuse(struct id *id, int value)
{
	if (value ? id->state == ID_LISTENING : id->state != ID_IDLE)
		return id_refuse(id, value ? "setting RDMA_OPTION_ID_REUSEADDR" : "clearing RDMA_OPTION_ID_REUSEADDR");
	id->reuses_address = value;
	if (id->claim.fd >= 0)
		port_claim(id, true);
	return 0;
}

static int set_family_only(struct id *id, int value)
{
	if (id->state != ID_IDLE && id->state != ID_BOUND)
		return id_refuse(id, "RDMA_OPTION_ID_AFONLY");
	id->is_family_only = value;
	id->has_family_only = true;
	if (id->state == ID_BOUND)
		port_claim(id, id->reuses_address); /* a clash shows when it listens */
	return 0;
}

static int set_ack_timeout(struct id *id, int value)
{
	if (id->public.qp_type != IBV_QPT_RC)
		return misuse(-EINVAL, "RDMA_OPTION_ID_ACK_TIMEOUT is for reliable connections alone");
	id->ack_timeout = (uint8_t)value;
	id->has_ack_timeout = true;
	return 0;
}

static int set_number(struct id *id, int name, const void *value, size_t size)
{
	static const struct {
		int (*set)(struct id *id, int value);
		size_t size;
	} options[] = {
		[RDMA_OPTION_ID_TOS] = { set_type_of_service, sizeof(uint8_t) },
		[RDMA_OPTION_ID_REUSEADDR] = { set_reuse, sizeof(int) },
		[RDMA_OPTION_ID_AFONLY] = { set_family_only, sizeof(int) },
		[RDMA_OPTION_ID_ACK_TIMEOUT] = { set_ack_timeout, sizeof(uint8_t) },
	};
	if ((size_t)name >= COUNT_OF(options))
		return misuse(-ENOSYS, "rdma_set_option has no option %d at RDMA_OPTION_ID", name);
	if (size != options[name].size)
		return misuse(-EINVAL, "rdma_set_option's option %d has %zu bytes, and was given %zu", name,
		              options[name].size, size);
	int number = *(const uint8_t *)value;
	if (size == sizeof number)
		memcpy(&number, value, size);
	return options[name].set(id, number);
}

/* Packets go by the id's addresses, whatever GIDs and LIDs the record has. */
static int use_path(struct id *id, const struct ibv_path_record *record)
{
	uint32_t flow_and_hops = ntohl(record->flowlabel_hoplimit);
	uint8_t mtu = record->mtu & VALUE_MASK;
	if (!event_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0))
		return -ENOMEM;
	route_make(id);
	id->path.dgid = record->dgid;
	id->path.sgid = record->sgid;
	id->path.dlid = record->dlid;
	id->path.slid = record->slid;
	id->path.flow_label = htonl(flow_and_hops >> FLOW_LABEL_SHIFT & FLOW_LABEL_MASK);
	id->path.hop_limit = (uint8_t)flow_and_hops;
	id->path.traffic_class = record->tclass;
	id->path.pkey = record->pkey;
	id->path.sl = ntohs(record->qosclass_sl) & SERVICE_LEVEL_MASK;
	id->path.mtu = mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? mtu : id->path.mtu;
	id->path.rate = record->rate & VALUE_MASK;
	id->path.packet_life_time = record->packetlifetime & VALUE_MASK;
	id->state = ID_HAS_ROUTE;
	return 0;
}

static int set_path(struct id *id, const char *entries, size_t size)
{
	struct ibv_path_data entry;
	if (size % sizeof entry != 0)
		return misuse(-EINVAL, "RDMA_OPTION_IB_PATH takes entries of %zu bytes", sizeof entry);
	if (id->state != ID_HAS_ADDRESS)
		return id_refuse(id, "RDMA_OPTION_IB_PATH");
	for (size_t at = 0; at < size; at += sizeof entry) {
		memcpy(&entry, entries + at, sizeof entry);
		if (entry.flags == WANTED_PATH_FLAGS)
			return use_path(id, &entry.path);
	}
	return misuse(-EINVAL, "RDMA_OPTION_IB_PATH needs an entry whose flags are GMP, PRIMARY and BIDIRECTIONAL");
}

int shunt_cm_set_option(struct rdma_cm_id *public, int level, int name, const void *value, size_t size)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	if (!value && size > 0)
		error = misuse(-EFAULT, "rdma_set_option was given no value");
	else if (level == RDMA_OPTION_ID)
		error = set_number(id, name, value ? value : "", size);
	else if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
		error = set_path(id, value, size);
	else
		error = misuse(-ENOSYS, "rdma_set_option has no option %d at level %d", name, level);
	return manager_leave(error);
}

int shunt_cm_set_local_ece(struct rdma_cm_id *public, const struct ibv_ece *ece)
{
	if (!public || public->qp || !ece || !ece->vendor_id || ece->comp_mask)
		return misuse(-EINVAL, "rdma_set_local_ece needs a vendor, and an id with no queue pair of its own");
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	id->own.ece_vendor = ece->vendor_id;
	id->own.ece_options = ece->options;
	return manager_leave(0);
}

int shunt_cm_remote_ece(struct rdma_cm_id *public, struct ibv_ece *out)
{
	if (!public || public->qp || !out)
		return misuse(-EINVAL, "rdma_get_remote_ece needs an id with no queue pair of its own");
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	*out = (struct ibv_ece){ .vendor_id = id->remote.ece_vendor, .options = id->remote.ece_options };
	return manager_leave(0);
}
