/* The queue pair and the shared receive queue that an id may own. */
#include <rdma/rdma_verbs.h>

#include "core/cm/api.h"
#include "faces/verbs/face.h"

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	int error = shunt_cm_prepare_qp(id, qp_init_attr);
	if (error)
		return minus_one_or_zero(error);
	struct ibv_qp *pair = create_extended_qp(id->verbs, qp_init_attr);
	error = pair ? shunt_cm_adopt_qp(id, pair) : -errno;
	if (error && pair)
		ibv_destroy_qp(pair);
	if (error)
		shunt_cm_drop_completion_queues(id);
	return minus_one_or_zero(error);
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_init_attr_ex wanted = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	/* The two structs begin with the same fields. */
	size_t shared_size = offsetof(struct ibv_qp_init_attr_ex, comp_mask);
	memcpy(&wanted, qp_init_attr, shared_size);
	int result = rdma_create_qp_ex(id, &wanted);
	if (result == 0)
		memcpy(qp_init_attr, &wanted, shared_size);
	return result;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	struct ibv_qp *pair = shunt_cm_disown_qp(id);
	if (pair)
		ibv_destroy_qp(pair);
	shunt_cm_drop_completion_queues(id);
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	return minus_one_or_zero(shunt_cm_qp_attributes(id, qp_attr, qp_attr_mask));
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	pd = pd ? pd : id->pd;
	if (id->srq || !pd || pd->context != id->verbs)
		return minus_one_or_zero(-EINVAL);
	return minus_one_or_zero(shunt_adapter_create_srq(pd, attr, &id->srq));
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq_init_attr wanted = { attr->srq_context, attr->attr };
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE))
		return minus_one_or_zero(-EINVAL);
	if (attr->srq_type != IBV_SRQT_BASIC)
		return minus_one_or_zero(-EOPNOTSUPP);
	int result = rdma_create_srq(id, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL, &wanted);
	attr->attr = wanted.attr;
	return result;
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
	if (id->srq && ibv_destroy_srq(id->srq) == 0)
		id->srq = NULL;
}
