/* librdmacm's calls on channels and ids. */
#include <stdlib.h>

#include "core/cm/api.h"
#include "faces/verbs/face.h"

struct ibv_context **rdma_get_devices(int *num_devices)
{
	struct ibv_context **list = calloc(2, sizeof(void *));
	face_install();
	if (list && errno_value(shunt_cm_device(list))) {
		free(list);
		list = NULL;
	}
	if (num_devices)
		*num_devices = list != NULL;
	return list;
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct rdma_event_channel *made;
	face_install();
	return object_or_null(shunt_cm_create_channel(&made), &made);
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	shunt_cm_destroy_channel(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	return minus_one_or_zero(event ? shunt_cm_next_event(channel, event) : -EINVAL);
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	return minus_one_or_zero(shunt_cm_acknowledge(event));
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, enum rdma_port_space ps)
{
	face_install();
	return minus_one_or_zero(shunt_cm_create_id(channel, context, ps, 0, id));
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	return minus_one_or_zero(shunt_cm_destroy_id(id));
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	return minus_one_or_zero(shunt_cm_migrate(id, channel));
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	return minus_one_or_zero(shunt_cm_set_option(id, level, optname, optval, optlen));
}

int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	return minus_one_or_zero(shunt_cm_set_local_ece(id, ece));
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	return minus_one_or_zero(shunt_cm_remote_ece(id, ece));
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return minus_one_or_zero(shunt_cm_bind(id, addr));
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr, int timeout_ms)
{
	(void)timeout_ms;
	return minus_one_or_zero(shunt_cm_resolve_address(id, src_addr, dst_addr));
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	return minus_one_or_zero(shunt_cm_resolve_route(id));
}

/* sockaddr_in and sockaddr_in6 keep the port at the same offset. */
__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return id->route.addr.src_sin.sin_port;
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return id->route.addr.dst_sin.sin_port;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	return minus_one_or_zero(shunt_cm_listen(id, backlog));
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	return minus_one_or_zero(shunt_cm_connect(id, conn_param));
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	return minus_one_or_zero(shunt_cm_accept(id, conn_param));
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return minus_one_or_zero(shunt_cm_reject(id, private_data, private_data_len, false));
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return minus_one_or_zero(shunt_cm_reject(id, private_data, private_data_len, true));
}

int rdma_establish(struct rdma_cm_id *id)
{
	return minus_one_or_zero(shunt_cm_establish(id));
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	return minus_one_or_zero(shunt_cm_notify(id, event));
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	return minus_one_or_zero(shunt_cm_disconnect(id));
}

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
	return minus_one_or_zero(shunt_cm_join(id, addr, false, context));
}

int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr, void *context)
{
	const struct rdma_cm_join_mc_attr_ex *wanted = mc_join_attr;
	if (wanted->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED)
		return minus_one_or_zero(-ENOTSUP);
	if (wanted->comp_mask != (RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) ||
	    wanted->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return minus_one_or_zero(-EINVAL);
	return minus_one_or_zero(
		shunt_cm_join(id, wanted->addr, wanted->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, context));
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return minus_one_or_zero(shunt_cm_leave(id, addr));
}
