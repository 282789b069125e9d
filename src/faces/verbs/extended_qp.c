/* ibv_wr_*: the calls build a list of ordinary requests, which is posted whole or not at all. */
#include <stdlib.h>

#include "faces/verbs/face.h"

#ifdef HAVE_ATOMIC_WRITE
enum { WITH_ATOMIC_WRITE = IBV_QP_EX_WITH_ATOMIC_WRITE };
#else
enum { WITH_ATOMIC_WRITE = 0 };
#endif
enum { OPERATIONS = ((IBV_QP_EX_WITH_SEND_WITH_INV << 1) - 1) | WITH_ATOMIC_WRITE };
enum {
	KNOWN_FIELDS = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
	               IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
};

struct built_request {
	struct ibv_send_wr request;
	struct built_request *next; /* kept from batch to batch */
	struct ibv_sge list[ADAPTER_SGE_MAX];
	char bytes[];
};

struct batch {
	pthread_mutex_t building;
	struct built_request *first, *latest;
	uint64_t operations;
	uint32_t inline_max;
	int error;
};

static struct batch *batch_of(struct ibv_qp_ex *pair)
{
	return private_of(pair)->batch;
}

void batch_free(struct batch *batch)
{
	for (struct built_request *built_request; batch && (built_request = batch->first); free(built_request))
		batch->first = built_request->next;
	free(batch);
}

static void start(struct ibv_qp_ex *pair)
{
	struct batch *batch = batch_of(pair);
	pthread_mutex_lock(&batch->building);
	batch->latest = NULL;
	batch->error = 0;
}

static void abandon(struct ibv_qp_ex *pair)
{
	pthread_mutex_unlock(&batch_of(pair)->building);
}

static int complete(struct ibv_qp_ex *pair)
{
	const struct batch *batch = batch_of(pair);
	int error = batch->error || !batch->latest
	                    ? batch->error
	                    : -shunt_adapter_post_send(&pair->qp_base, &batch->first->request, NULL);
	abandon(pair);
	return error;
}

/* The bits of send_ops_flags are in the order of the opcodes, but for that of an atomic write. */
static void add(struct ibv_qp_ex *pair, struct ibv_send_wr request)
{
	struct batch *batch = batch_of(pair);
	struct built_request **place = batch->latest ? &batch->latest->next : &batch->first;
	if (!(batch->operations & (request.opcode == WR_ATOMIC_WRITE ? WITH_ATOMIC_WRITE : 1U << request.opcode)))
		batch->error = EINVAL;
	else if (!*place && !(*place = calloc(1, sizeof **place + batch->inline_max)))
		batch->error = ENOMEM;
	if (batch->error)
		return;
	if (batch->latest)
		batch->latest->request.next = &(*place)->request;
	batch->latest = *place;
	request.wr_id = pair->wr_id;
	request.send_flags = pair->wr_flags & ~(unsigned)IBV_SEND_INLINE;
	request.sg_list = batch->latest->list;
	batch->latest->request = request;
}

static void add_send(struct ibv_qp_ex *pair)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void add_send_with_immediate(struct ibv_qp_ex *pair, __be32 immediate)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = immediate });
}

static void add_read(struct ibv_qp_ex *pair, uint32_t key, uint64_t address)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { address, key } });
}

static void add_write(struct ibv_qp_ex *pair, uint32_t key, uint64_t address)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { address, key } });
}

static void add_write_with_immediate(struct ibv_qp_ex *pair, uint32_t key, uint64_t address, __be32 immediate)
{
	add(pair, (struct ibv_send_wr){
			  .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .imm_data = immediate, .wr.rdma = { address, key } });
}

static void add_compare_swap(struct ibv_qp_ex *pair, uint32_t key, uint64_t address, uint64_t compare, uint64_t swap)
{
	add(pair,
	    (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .wr.atomic = { address, compare, swap, key } });
}

static void add_fetch_add(struct ibv_qp_ex *pair, uint32_t key, uint64_t address, uint64_t addend)
{
	add(pair,
	    (struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .wr.atomic = { address, addend, 0, key } });
}

static void add_binding(struct ibv_qp_ex *pair, struct ibv_mw *window, uint32_t key,
                        const struct ibv_mw_bind_info *info)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW, .bind_mw = { window, key, *info } });
}

static void add_invalidation(struct ibv_qp_ex *pair, uint32_t key)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_LOCAL_INV, .invalidate_rkey = key });
}

static void add_send_with_invalidation(struct ibv_qp_ex *pair, uint32_t key)
{
	add(pair, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = key });
}

/* Returns the request being built, for a setter to change. If there is none, or `is_valid` is false, fails the batch
 * and returns NULL. */
static struct built_request *latest(struct ibv_qp_ex *pair, bool is_valid)
{
	struct batch *batch = batch_of(pair);
	if (!batch->error && (!batch->latest || !is_valid))
		batch->error = EINVAL;
	return batch->error ? NULL : batch->latest;
}

static void set_address(struct ibv_qp_ex *pair, struct ibv_ah *handle, uint32_t number, uint32_t qkey)
{
	struct built_request *built_request = latest(pair, pair->qp_base.qp_type == IBV_QPT_UD);
	if (built_request) {
		built_request->request.wr.ud.ah = handle;
		built_request->request.wr.ud.remote_qpn = number;
		built_request->request.wr.ud.remote_qkey = qkey;
	}
}

static void set_srq_number(struct ibv_qp_ex *pair, uint32_t number)
{
	struct built_request *built_request = latest(pair, pair->qp_base.qp_type == IBV_QPT_XRC_SEND);
	if (built_request)
		built_request->request.qp_type.xrc.remote_srqn = number;
}

static void set_list(struct ibv_qp_ex *pair, size_t count, const struct ibv_sge *list)
{
	struct built_request *built_request = latest(pair, count <= ADAPTER_SGE_MAX);
	for (size_t i = 0; built_request && i < count; i++)
		built_request->list[i] = list[i];
	if (built_request)
		built_request->request.num_sge = (int)count;
}

static void set_entry(struct ibv_qp_ex *pair, uint32_t key, uint64_t address, uint32_t size)
{
	set_list(pair, 1, &(struct ibv_sge){ address, size, key });
}

static void set_inline_list(struct ibv_qp_ex *pair, size_t count, const struct ibv_data_buf *pieces)
{
	struct built_request *built_request = latest(pair, true);
	size_t size = 0;
	for (size_t i = 0;
	     i < count && (built_request = latest(pair, pieces[i].length <= batch_of(pair)->inline_max - size));
	     size += pieces[i++].length)
		if (pieces[i].length > 0)
			memcpy(built_request->bytes + size, pieces[i].addr, pieces[i].length);
	if (built_request) {
		set_entry(pair, 0, (uintptr_t)built_request->bytes, (uint32_t)size);
		built_request->request.send_flags |= IBV_SEND_INLINE;
	}
}

static void set_inline(struct ibv_qp_ex *pair, void *bytes, size_t size)
{
	set_inline_list(pair, 1, &(struct ibv_data_buf){ bytes, size });
}

#ifdef HAVE_ATOMIC_WRITE
/* Every queue pair has room for a word inline. */
static void add_atomic_write(struct ibv_qp_ex *pair, uint32_t key, uint64_t address, const void *word)
{
	add(pair, (struct ibv_send_wr){ .opcode = WR_ATOMIC_WRITE, .wr.rdma = { address, key } });
	set_inline(pair, (void *)word, sizeof(uint64_t));
}
#endif

static void extend(struct ibv_qp_ex *pair, struct batch *batch)
{
	pthread_mutex_init(&batch->building, NULL);
	private_of(pair)->batch = batch;
	pair->wr_start = start;
	pair->wr_complete = complete;
	pair->wr_abort = abandon;
	pair->wr_send = add_send;
	pair->wr_send_imm = add_send_with_immediate;
	pair->wr_rdma_read = add_read;
	pair->wr_rdma_write = add_write;
	pair->wr_rdma_write_imm = add_write_with_immediate;
	pair->wr_atomic_cmp_swp = add_compare_swap;
	pair->wr_atomic_fetch_add = add_fetch_add;
	pair->wr_bind_mw = add_binding;
	pair->wr_local_inv = add_invalidation;
	pair->wr_send_inv = add_send_with_invalidation;
#ifdef HAVE_ATOMIC_WRITE
	pair->wr_atomic_write = add_atomic_write;
#endif
	pair->wr_set_xrc_srqn = set_srq_number;
	pair->wr_set_ud_addr = set_address;
	pair->wr_set_sge = set_entry;
	pair->wr_set_sge_list = set_list;
	pair->wr_set_inline_data = set_inline;
	pair->wr_set_inline_data_list = set_inline_list;
}

static int check_fields(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *wanted, bool builds)
{
	enum {
		SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
		WRITES = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		WINDOWS = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV,
	};
	uint64_t offered = wanted->qp_type == IBV_QPT_RC || wanted->qp_type == IBV_QPT_XRC_SEND ? OPERATIONS
	                   : wanted->qp_type == IBV_QPT_UC ? SENDS | WRITES | WINDOWS
	                                                   : SENDS;
	if ((wanted->comp_mask & ~(uint32_t)KNOWN_FIELDS) || (builds && (wanted->send_ops_flags & ~offered)))
		return -EOPNOTSUPP;
	return (wanted->comp_mask & IBV_QP_INIT_ATTR_PD) && wanted->pd && wanted->pd->context == context ? 0 : -EINVAL;
}

static struct ibv_qp *create_xrc_receiver(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *wanted)
{
	struct ibv_qp *made;
	const bool has_domain =
		(wanted->comp_mask & IBV_QP_INIT_ATTR_XRCD) && wanted->xrcd && wanted->xrcd->context == context;
	return object_or_null(has_domain ? shunt_adapter_create_xrc_receiver(wanted->xrcd, wanted->qp_context, &made)
	                                 : -EINVAL,
	                      &made);
}

struct ibv_qp *create_extended_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted)
{
	if (wanted->qp_type == IBV_QPT_XRC_RECV)
		return create_xrc_receiver(context, wanted);
	bool builds = wanted->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	struct ibv_qp_init_attr plain = { wanted->qp_context, wanted->send_cq, wanted->recv_cq,   wanted->srq,
		                          wanted->cap,        wanted->qp_type, wanted->sq_sig_all };
	struct batch *batch = builds ? malloc(sizeof *batch) : NULL;
	struct ibv_qp *pair = NULL;
	int error = builds && !batch ? -ENOMEM : check_fields(context, wanted, builds);
	if (!error)
		error = shunt_adapter_create_qp(
			wanted->pd, &plain,
			wanted->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? wanted->create_flags : 0, &pair);
	if (error) {
		free(batch);
		errno = -error;
		return NULL;
	}
	wanted->cap = plain.cap;
	if (batch) {
		*batch =
			(struct batch){ .inline_max = plain.cap.max_inline_data, .operations = wanted->send_ops_flags };
		extend((struct ibv_qp_ex *)pair, batch);
	}
	return pair;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return private_of(qp)->batch ? (struct ibv_qp_ex *)qp : NULL;
}
