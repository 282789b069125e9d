#include "ends.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/mman.h>
#include <time.h>

struct end a = { .name = "a" }, b = { .name = "b" };
struct sockaddr_storage host_address;
static union ibv_gid host_gid;

bool set_host_address(const char *text)
{
	struct sockaddr_in *v4 = (struct sockaddr_in *)&host_address;
	struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)&host_address;
	if (inet_pton(AF_INET, text, &v4->sin_addr) == 1) {
		v4->sin_family = AF_INET;
		host_gid.raw[10] = host_gid.raw[11] = 0xff;
		memcpy(host_gid.raw + 12, &v4->sin_addr, sizeof v4->sin_addr);
		return true;
	}
	v6->sin6_family = AF_INET6;
	return inet_pton(AF_INET6, text, &v6->sin6_addr) == 1 && inet_pton(AF_INET6, text, &host_gid) == 1;
}

struct ibv_ah_attr ah_attr_to_host(struct ibv_context *context)
{
	struct ibv_ah_attr ah_attr = { .grh = { .dgid = host_gid, .hop_limit = 64 }, .is_global = 1, .port_num = 1 };
	for (union ibv_gid gid;; ah_attr.grh.sgid_index++) {
		NEED(ibv_query_gid(context, 1, ah_attr.grh.sgid_index, &gid) == 0);
		if (memcmp(gid.raw, host_gid.raw, sizeof gid.raw) == 0)
			return ah_attr;
	}
}

static unsigned char first_byte(const struct end *end, size_t offset)
{
	return (unsigned char)(offset % 251 + (end == &a ? 1 : 101));
}

bool is_untouched(const struct end *end, size_t from, size_t to)
{
	while (from < to && end->bytes[from] == first_byte(end, from))
		from++;
	return from == to;
}

struct ibv_qp_init_attr wanted_by(const struct end *end)
{
	return (struct ibv_qp_init_attr){ .send_cq = end->cq,
		                          .recv_cq = end->cq,
		                          .srq = end->srq,
		                          .cap = { DEPTH, DEPTH, LIST_MAX, LIST_MAX, INLINE_MAX },
		                          .qp_type = end->shape.type,
		                          .sq_sig_all = end->shape.signals_all };
}

static void open_queue_pair(struct end *end)
{
	enum { SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM };
	enum { ALL_OPERATIONS = (IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD << 1) - 1 };
	struct ibv_qp_init_attr plain = wanted_by(end);
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = plain.cap,
		.qp_type = plain.qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = plain.qp_type == IBV_QPT_UD ? SENDS : ALL_OPERATIONS,
	};
	end->qp = end->shape.is_extended ? ibv_create_qp_ex(end->context, &extended) : ibv_create_qp(end->pd, &plain);
	NEED(end->qp);
	end->granted = end->shape.is_extended ? extended.cap : plain.cap;
	end->number = end->qp->qp_num;
}

static void open_completion_queue(struct end *end)
{
	int size = end->shape.cq_size ? end->shape.cq_size : 16 * DEPTH;
	NEED(end->channel = ibv_create_comp_channel(end->context));
	struct ibv_cq_init_attr_ex extended = {
		.cqe = (uint32_t)size,
		.channel = end->channel,
		.wc_flags =
			IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_SRC_QP,
	};
	if (end->shape.is_extended) {
		NEED(end->extended_cq = ibv_create_cq_ex(end->context, &extended));
		end->cq = ibv_cq_ex_to_cq(end->extended_cq);
	} else {
		NEED(end->cq = ibv_create_cq(end->context, size, end, end->channel, 0));
	}
}

void open_end(struct end *end, struct shape shape)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	NEED(devices && devices[0]);
	end->shape = shape;
	end->shape.type = shape.type ? shape.type : IBV_QPT_RC;
	NEED(end->context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	NEED(end->pd = ibv_alloc_pd(end->context));
	end->bytes = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	NEED(end->bytes != MAP_FAILED);
	for (size_t i = 0; i < MEMORY_SIZE; i++)
		end->bytes[i] = first_byte(end, i);
	NEED(end->mr = ibv_reg_mr(end->pd, end->bytes, MEMORY_SIZE, ALL_RIGHTS));
	open_completion_queue(end);
	if (shape.has_srq)
		NEED(end->srq = ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, LIST_MAX, 0 } }));
	struct ibv_ah_attr ah_attr = ah_attr_to_host(end->context);
	if (shape.type == IBV_QPT_UD)
		NEED(end->ah = ibv_create_ah(end->pd, &ah_attr));
	open_queue_pair(end);
}

void close_end(struct end *end)
{
	NEED(!end->qp || ibv_destroy_qp(end->qp) == 0);
	NEED(!end->ah || ibv_destroy_ah(end->ah) == 0);
	NEED(!end->srq || ibv_destroy_srq(end->srq) == 0);
	NEED(!end->cq || ibv_destroy_cq(end->cq) == 0);
	NEED(!end->channel || ibv_destroy_comp_channel(end->channel) == 0);
	NEED(!end->mr || ibv_dereg_mr(end->mr) == 0);
	NEED(!end->pd || ibv_dealloc_pd(end->pd) == 0);
	NEED(!end->context || ibv_close_device(end->context) == 0);
	if (end->bytes)
		munmap(end->bytes, MEMORY_SIZE);
	*end = (struct end){ .name = end->name };
}

struct step step_to(const struct end *end, enum ibv_qp_state state, uint32_t peer)
{
	enum { PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN };
	enum { RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC };
	bool is_reliable = end->shape.type == IBV_QPT_RC, is_connected = end->shape.type != IBV_QPT_UD;
	struct step step = { .mask = IBV_QP_STATE,
		             .attributes = { .qp_state = state,
		                             .path_mtu = IBV_MTU_1024,
		                             .qkey = QKEY,
		                             .rq_psn = FIRST_PSN,
		                             .sq_psn = FIRST_PSN,
		                             .dest_qp_num = peer,
		                             .qp_access_flags = REMOTE_RIGHTS,
		                             .ah_attr = ah_attr_to_host(end->context),
		                             .max_rd_atomic = 4,
		                             .max_dest_rd_atomic = 4,
		                             .min_rnr_timer = 14,
		                             .port_num = 1,
		                             .timeout = end->shape.gives_up ? 14 : 16,
		                             .retry_cnt =
		                                     end->shape.gives_up ? 1 : 6, /* Soft-RoCE takes 7 as for ever */
		                             .rnr_retry = end->shape.gives_up ? 2 : FOR_EVER } };
	if (state == IBV_QPS_INIT)
		step.mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
	if (state == IBV_QPS_RTR && is_connected)
		step.mask |= PATH | (is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	if (state == IBV_QPS_RTS)
		step.mask |= IBV_QP_SQ_PSN | (is_reliable ? RETRIES : 0);
	return step;
}

int take_step(struct end *end, struct step step)
{
	return ibv_modify_qp(end->qp, &step.attributes, step.mask);
}

int set_state(struct end *end, enum ibv_qp_state state)
{
	return take_step(end, (struct step){ .attributes.qp_state = state, .mask = IBV_QP_STATE });
}

void advance(struct end *end, enum ibv_qp_state last, uint32_t peer)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last; state++)
		NEED(take_step(end, step_to(end, state, peer)) == 0);
}

void open_both(struct shape shape)
{
	open_end(&a, shape);
	open_end(&b, shape);
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_RTS, a.number);
}

struct ibv_qp_attr attributes_of(struct ibv_qp *qp)
{
	struct ibv_qp_attr now;
	struct ibv_qp_init_attr at_first;
	NEED(ibv_query_qp(qp, &now, IBV_QP_STATE | IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_QKEY, &at_first) == 0);
	return now;
}

struct ibv_sge entry_of(const struct end *end, size_t offset, uint32_t size)
{
	return (struct ibv_sge){ (uintptr_t)end->bytes + offset, size, end->mr->lkey };
}

struct work work_of(const struct end *from, const struct end *to, enum ibv_wr_opcode opcode, uint32_t size, int id)
{
	struct work work = { .list = { entry_of(from, 0, size) },
		             .wr = { .wr_id = (uint64_t)id,
		                     .num_sge = size > 0,
		                     .opcode = opcode,
		                     .send_flags = IBV_SEND_SIGNALED,
		                     .imm_data = htobe32(IMMEDIATE) } };
	if (from->shape.type == IBV_QPT_UD) {
		work.wr.wr.ud.ah = from->ah;
		work.wr.wr.ud.remote_qpn = to->number;
		work.wr.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		work.wr.wr.atomic.remote_addr = (uintptr_t)to->bytes;
		work.wr.wr.atomic.rkey = to->mr->rkey;
		work.wr.wr.atomic.compare_add = 1;
	} else {
		work.wr.wr.rdma.remote_addr = (uintptr_t)to->bytes;
		work.wr.wr.rdma.rkey = to->mr->rkey;
	}
	return work;
}

int try_post(struct end *end, struct work work)
{
	struct ibv_send_wr *refused;
	work.wr.sg_list = work.list;
	return ibv_post_send(end->qp, &work.wr, &refused);
}

void post(struct end *end, struct work work)
{
	NEED((errno = try_post(end, work)) == 0);
}

int try_receive(struct end *end, struct ibv_sge *list, int count, int id)
{
	struct ibv_recv_wr request = { .wr_id = (uint64_t)id, .sg_list = list, .num_sge = count }, *refused;
	return end->srq ? ibv_post_srq_recv(end->srq, &request, &refused) : ibv_post_recv(end->qp, &request, &refused);
}

void receive(struct end *end, uint32_t size, int id)
{
	struct ibv_sge entry = entry_of(end, 0, size);
	NEED((errno = try_receive(end, &entry, 1, id)) == 0);
}

static bool poll_extended(struct ibv_cq_ex *queue, struct ibv_wc *out)
{
	if (ibv_start_poll(queue, &(struct ibv_poll_cq_attr){ 0 }) != 0)
		return false;
	*out = (struct ibv_wc){ .wr_id = queue->wr_id,
		                .status = queue->status,
		                .opcode = ibv_wc_read_opcode(queue),
		                .byte_len = ibv_wc_read_byte_len(queue),
		                .imm_data = ibv_wc_read_imm_data(queue),
		                .qp_num = ibv_wc_read_qp_num(queue),
		                .src_qp = ibv_wc_read_src_qp(queue),
		                .wc_flags = ibv_wc_read_wc_flags(queue) };
	ibv_end_poll(queue);
	return true;
}

static int64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool await_completion(struct end *end, struct ibv_wc *out, int timeout_ms)
{
	for (int64_t deadline = now_ms() + timeout_ms;; nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL)) {
		bool is_late = now_ms() > deadline;
		if (end->extended_cq ? poll_extended(end->extended_cq, out) : ibv_poll_cq(end->cq, 1, out) == 1)
			return true;
		if (is_late)
			return false;
	}
}

void perform(struct end *end, struct work work)
{
	struct ibv_wc completion;
	post(end, work);
	NEED(await_completion(end, &completion, TIMEOUT_MS) && completion.status == IBV_WC_SUCCESS);
}

void rest(int milliseconds)
{
	poll(NULL, 0, milliseconds);
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}
