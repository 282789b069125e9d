/* librdmacm's endpoints: synchronous ids that one call takes through several steps. */
#include <rdma/rdma_verbs.h>

#include "core/cm/api.h"
#include "faces/verbs/face.h"

static int make_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *where, struct ibv_pd *domain,
                        const struct ibv_qp_init_attr *wanted)
{
	int error = shunt_cm_bind(id, where->ai_src_addr);
	if (domain)
		id->pd = domain;
	if (wanted)
		*shunt_cm_qp_model(id) = *wanted;
	return error;
}

static int make_active(struct rdma_cm_id *id, const struct rdma_addrinfo *where, struct ibv_pd *domain,
                       struct ibv_qp_init_attr *wanted)
{
	int error = shunt_cm_resolve_address(id, where->ai_src_len ? where->ai_src_addr : NULL, where->ai_dst_addr);
	if (error || (error = shunt_cm_resolve_route(id)) != 0)
		return error;
	return wanted && rdma_create_qp(id, domain, wanted) != 0 ? -errno : 0;
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                   struct ibv_qp_init_attr *qp_init_attr)
{
	struct rdma_cm_id *made;
	face_install();
	int error = shunt_cm_create_id(NULL, NULL, (enum rdma_port_space)res->ai_port_space,
	                               (enum ibv_qp_type)res->ai_qp_type, &made);
	if (error)
		return minus_one_or_zero(error);
	if (qp_init_attr)
		qp_init_attr->qp_type = res->ai_qp_type ? (enum ibv_qp_type)res->ai_qp_type : made->qp_type;
	error = res->ai_flags & RAI_PASSIVE ? make_passive(made, res, pd, qp_init_attr)
	                                    : make_active(made, res, pd, qp_init_attr);
	if (error)
		rdma_destroy_ep(made);
	else
		*id = made;
	return minus_one_or_zero(error);
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	shunt_cm_destroy_id(id);
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
	struct ibv_qp_init_attr wanted = *shunt_cm_qp_model(listen);
	struct rdma_cm_id *request;
	int error = shunt_cm_next_request(listen, &request);
	if (error)
		return minus_one_or_zero(error);
	if (wanted.qp_type && rdma_create_qp(request, listen->pd, &wanted) != 0) {
		error = -errno;
		shunt_cm_destroy_id(request);
		return minus_one_or_zero(error);
	}
	*id = request;
	return 0;
}
