/* Moving an id's queue pair through its states, or telling the program how to move its own. */
#include "core/cm/manager.h"

enum { IPOIB_QKEY = 0xb1b, ACK_TIMEOUT_MAX = 31 };

uint32_t qkey_of(const struct id *id)
{
	return id->public.ps == RDMA_PS_IPOIB ? IPOIB_QKEY : RDMA_UDP_QKEY;
}

struct queue_pair *pair_of(const struct id *id)
{
	struct queue_pair *pair = queue_pair_find(id->own.qp_number);
	return pair && &pair->public == id->public.qp ? pair : NULL;
}

static unsigned for_init(const struct id *id, struct ibv_qp_attr *out)
{
	out->port_num = ADAPTER_PORT;
	if (is_for_datagrams(id)) {
		out->qkey = qkey_of(id);
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	}
	if (id->has_remote_parameters)
		out->qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE |
			(id->remote.initiator_depth ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0U);
	return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
}

static unsigned for_receiving(const struct id *id, struct ibv_qp_attr *out)
{
	out->ah_attr = route_ah_attr(id);
	out->path_mtu = id->path.mtu;
	out->dest_qp_num = id->remote.qp_number;
	out->rq_psn = id->remote.first_sequence;
	out->max_dest_rd_atomic = id->remote.initiator_depth;
	return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	       (id->public.qp_type == IBV_QPT_RC ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0U);
}

/* The connector chooses the retry count for both ends, and each end chooses how long the other waits for a receive. */
static unsigned for_sending(const struct id *id, struct ibv_qp_attr *out)
{
	out->sq_psn = id->own.first_sequence;
	out->timeout = (uint8_t)min_size(id->has_ack_timeout ? id->ack_timeout : id->path.packet_life_time + 1U,
	                                 ACK_TIMEOUT_MAX);
	out->retry_cnt = id->is_connector ? id->own.retry_count : id->remote.retry_count;
	out->rnr_retry = id->remote.rnr_retry_count;
	out->max_rd_atomic = id->remote.responder_resources;
	return IBV_QP_SQ_PSN | (id->public.qp_type == IBV_QPT_RC
	                                ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
	                                : 0U);
}

static unsigned describe_step(const struct id *id, enum ibv_qp_state state, struct ibv_qp_attr *out)
{
	*out = (struct ibv_qp_attr){ .qp_state = state };
	if (state == IBV_QPS_INIT)
		return IBV_QP_STATE | for_init(id, out);
	if (state == IBV_QPS_RTR)
		return IBV_QP_STATE | (is_for_datagrams(id) ? 0 : for_receiving(id, out));
	return IBV_QP_STATE | for_sending(id, out);
}

int shunt_cm_qp_attributes(struct rdma_cm_id *public, struct ibv_qp_attr *attributes, int *mask)
{
	struct id *id = id_of(public);
	enum ibv_qp_state state = attributes->qp_state;
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	if (state < IBV_QPS_INIT || state > IBV_QPS_RTS)
		error = misuse(-EINVAL, "rdma_init_qp_attr needs a qp_state of INIT, RTR or RTS");
	else if (!public->verbs || (state != IBV_QPS_INIT && !is_for_datagrams(id) && !id->has_remote_parameters))
		error = id_refuse(id, "rdma_init_qp_attr for that qp_state");
	else
		*mask = (int)describe_step(id, state, attributes);
	return manager_leave(error);
}

static int advance(struct id *id, struct queue_pair *pair, enum ibv_qp_state last, uint8_t responder_resources,
                   uint8_t initiator_depth)
{
	struct ibv_qp_attr attributes;
	int error = 0;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last && !error; state++) {
		unsigned mask = describe_step(id, state, &attributes);
		attributes.max_dest_rd_atomic = responder_resources;
		attributes.max_rd_atomic = initiator_depth;
		error = queue_pair_modify(pair, &attributes, mask);
	}
	return error;
}

int pair_connect(struct id *id, uint8_t responder_resources, uint8_t initiator_depth)
{
	struct queue_pair *pair = pair_of(id);
	if (!pair)
		return id->public.qp ? misuse(-EINVAL, "the id's queue pair was destroyed before it was connected") : 0;
	return advance(id, pair, IBV_QPS_RTS, responder_resources, initiator_depth);
}

void pair_fail(struct id *id)
{
	struct queue_pair *pair = pair_of(id);
	if (pair && state_of(pair) != IBV_QPS_RESET)
		queue_pair_modify(pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

int shunt_cm_adopt_qp(struct rdma_cm_id *public, struct ibv_qp *pair)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	if ((error = advance(id, queue_pair_of(pair), is_for_datagrams(id) ? IBV_QPS_RTS : IBV_QPS_INIT, 0, 0)) == 0) {
		public->qp = pair;
		public->pd = pair->pd;
		id->own.qp_number = pair->qp_num;
	}
	return manager_leave(error);
}

struct ibv_qp *shunt_cm_disown_qp(struct rdma_cm_id *public)
{
	struct ibv_qp *pair = NULL;
	control_lock();
	if (id_of(public)->epoch == process_epoch)
		memberships_detach(id_of(public));
	if (manager_enter(id_of(public)->epoch) == 0) {
		pair = public->qp;
		public->qp = NULL;
		manager_leave(0);
	}
	control_unlock();
	return pair;
}
