/* libibverbs' calls that create, modify and destroy a context's objects. */
#include "faces/verbs/face.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *made;
	return object_or_null(shunt_adapter_create_domain(context, &made), &made);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return errno_value(shunt_adapter_destroy_domain(pd));
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	struct ibv_mr *made;
	return object_or_null(shunt_adapter_register(pd, addr, length, iova, access, &made), &made);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
	const bool is_valid = flags && !(flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) &&
	                      (!(flags & IBV_REREG_MR_CHANGE_TRANSLATION) || (addr && length)) &&
	                      (!access || (flags & IBV_REREG_MR_CHANGE_ACCESS));
	int error =
		is_valid ? shunt_adapter_reregister(mr, (unsigned)flags, pd, addr, length, (unsigned)access) : -EINVAL;
	return errno_value(error) ? IBV_REREG_MR_ERR_INPUT : 0; /* the error that leaves the region valid */
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return errno_value(shunt_adapter_deregister(mr));
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *made;
	return object_or_null(shunt_adapter_create_channel(context, &made), &made);
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return errno_value(shunt_adapter_destroy_channel(channel));
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	int error = shunt_adapter_next_notified(channel, cq);
	if (!error)
		*cq_context = (*cq)->cq_context;
	return minus_one_or_zero(error);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector)
{
	struct ibv_cq *made;
	return object_or_null(shunt_adapter_create_cq(context, cqe, cq_context, channel, comp_vector, &made), &made);
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	return errno_value(shunt_adapter_resize_cq(cq, cqe));
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	return errno_value(shunt_adapter_destroy_cq(cq));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq *made;
	return object_or_null(shunt_adapter_create_srq(pd, srq_init_attr, &made), &made);
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
	return errno_value(shunt_adapter_modify_srq(srq, srq_attr, (unsigned)srq_attr_mask));
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
	return errno_value(shunt_adapter_query_srq(srq, srq_attr));
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return errno_value(shunt_adapter_destroy_srq(srq));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *made;
	return object_or_null(shunt_adapter_create_qp(pd, qp_init_attr, 0, &made), &made);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	return errno_value(shunt_adapter_modify_qp(qp, attr, (unsigned)attr_mask));
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask, struct ibv_qp_init_attr *init_attr)
{
	(void)attr_mask; /* it is only a hint */
	return errno_value(shunt_adapter_query_qp(qp, attr, init_attr));
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct batch *batch = private_of(qp)->batch;
	int error = shunt_adapter_destroy_qp(qp);
	if (!error)
		batch_free(batch);
	return errno_value(error);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *made;
	return object_or_null(shunt_adapter_create_ah(pd, attr, &made), &made);
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
                        struct ibv_ah_attr *ah_attr)
{
	(void)context;
	*ah_attr = shunt_adapter_reply_ah(port_num, wc, grh);
	return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port_num)
{
	struct ibv_ah_attr ah_attr = shunt_adapter_reply_ah(port_num, wc, grh);
	return ibv_create_ah(pd, &ah_attr);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return errno_value(shunt_adapter_destroy_ah(ah));
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)lid;
	return errno_value(shunt_adapter_join(qp, gid));
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)lid;
	return errno_value(shunt_adapter_leave(qp, gid));
}
