/* Verbs that the device lacks, refused as a provider without them would. They must be defined here, since libibverbs'
 * own versions would look for a real provider. */
#include "faces/verbs/face.h"

static void *refuse(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	(void)pd, (void)offset, (void)length, (void)iova, (void)fd, (void)access;
	return refuse();
}

struct ibv_context *ibv_import_device(int cmd_fd)
{
	(void)cmd_fd;
	return refuse();
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	(void)context, (void)pd_handle;
	return refuse();
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	(void)pd, (void)mr_handle;
	return refuse();
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	(void)context, (void)dm_handle;
	return refuse();
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	(void)qp, (void)ece;
	return errno_value(-EOPNOTSUPP);
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return ibv_query_ece(qp, ece);
}

/* Only the last byte of a write is sure to land last. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	(void)qp, (void)op, (void)flags;
	return 0;
}

/* These are from librdmacm 59. Its own would take an id for a larger struct. */
static int refuse_with_minus_one(void)
{
	return minus_one_or_zero(-EOPNOTSUPP);
}
EXPORT_AS(refuse_with_minus_one, rdma_resolve_addrinfo);
EXPORT_AS(refuse_with_minus_one, rdma_query_addrinfo);
EXPORT_AS(refuse_with_minus_one, rdma_write_cm_event);
