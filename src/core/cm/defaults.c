/* What an id supplies for a queue pair whose program leaves parts of it out. */
#include "core/cm/manager.h"

static void drop_queue(struct ibv_cq **queue, struct ibv_comp_channel **channel)
{
	if (*queue)
		shunt_adapter_destroy_cq(*queue);
	if (*channel)
		shunt_adapter_destroy_channel(*channel);
	*queue = NULL;
	*channel = NULL;
}

void shunt_cm_drop_completion_queues(struct rdma_cm_id *public)
{
	drop_queue(&public->send_cq, &public->send_cq_channel);
	drop_queue(&public->recv_cq, &public->recv_cq_channel);
}

/* Creates a completion queue if the program gave none. rdma_verbs.h's inline functions expect the id as its context. */
static int supply_queue(struct rdma_cm_id *id, uint32_t size, struct ibv_cq **queue, struct ibv_comp_channel **channel,
                        struct ibv_cq **wanted)
{
	if (*wanted || size == 0)
		return 0;
	int error = *channel ? 0 : shunt_adapter_create_channel(id->verbs, channel);
	if (!error && !*queue)
		error = shunt_adapter_create_cq(id->verbs, (int)min_size(size, INT_MAX), id, *channel, 0, queue);
	*wanted = *queue;
	return error;
}

int shunt_cm_prepare_qp(struct rdma_cm_id *public, struct ibv_qp_init_attr_ex *wanted)
{
	if (public->qp)
		return misuse(-EINVAL, "rdma_create_qp was given an id that has a queue pair already");
	if (!public->verbs)
		return misuse(-EINVAL, "rdma_create_qp needs an id that is resolved, or bound to more than a wildcard");
	if (!(wanted->comp_mask & IBV_QP_INIT_ATTR_PD) || !wanted->pd)
		wanted->pd = public->pd;
	wanted->comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (wanted->pd->context != public->verbs)
		return misuse(-EINVAL, "rdma_create_qp needs a protection domain that was made from id->verbs");
	wanted->srq = wanted->srq ? wanted->srq : public->srq;
	int error = supply_queue(public, wanted->cap.max_send_wr, &public->send_cq, &public->send_cq_channel,
	                         &wanted->send_cq);
	if (!error)
		error = supply_queue(public, wanted->cap.max_recv_wr, &public->recv_cq, &public->recv_cq_channel,
		                     &wanted->recv_cq);
	if (error)
		shunt_cm_drop_completion_queues(public);
	return error;
}

struct ibv_qp_init_attr *shunt_cm_qp_model(struct rdma_cm_id *public)
{
	return &id_of(public)->qp_model;
}
