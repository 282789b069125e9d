/* Extended completion queues: one completion at a time, read field by field. */
#include "base/clock.h"
#include "faces/verbs/face.h"

static struct ibv_wc *current(struct ibv_cq_ex *queue)
{
	return &private_of(queue)->current;
}

static int next_poll(struct ibv_cq_ex *queue)
{
	int count = shunt_adapter_poll(ibv_cq_ex_to_cq(queue), 1, current(queue));
	if (count <= 0)
		return count ? -count : ENOENT;
	queue->status = current(queue)->status;
	queue->wr_id = current(queue)->wr_id;
	return 0;
}

/* struct ibv_cq_ex holds one completion, so a thread keeps the mutex from start_poll to end_poll. */
static void end_poll(struct ibv_cq_ex *queue)
{
	pthread_mutex_unlock(&private_of(queue)->polling);
}

static int start_poll(struct ibv_cq_ex *queue, struct ibv_poll_cq_attr *attributes)
{
	if (attributes && attributes->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&private_of(queue)->polling);
	int error = next_poll(queue);
	if (error)
		end_poll(queue);
	return error;
}

#define READER(type, field)                                                                                            \
	static type read_##field(struct ibv_cq_ex *queue)                                                              \
	{                                                                                                              \
		return current(queue)->field;                                                                          \
	}
READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

static uint64_t read_stamp(struct ibv_cq_ex *queue)
{
	return shunt_adapter_latest_stamp(ibv_cq_ex_to_cq(queue));
}

static uint64_t read_wall_clock(struct ibv_cq_ex *queue)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec - (clock_now() - read_stamp(queue));
}

struct ibv_cq_ex *create_extended_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *wanted)
{
	enum { STAMPS = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK };
	bool has_flags = wanted->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS;
	if ((wanted->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | STAMPS)) ||
	    (wanted->comp_mask & ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    (has_flags && (wanted->flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED))) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	struct ibv_cq_ex *queue = (struct ibv_cq_ex *)ibv_create_cq(context, (int)wanted->cqe, wanted->cq_context,
	                                                            wanted->channel, (int)wanted->comp_vector);
	if (!queue)
		return NULL;
	pthread_mutex_init(&private_of(queue)->polling, NULL);
	if (wanted->wc_flags & STAMPS) {
		shunt_adapter_want_stamps(ibv_cq_ex_to_cq(queue));
		queue->read_completion_ts = read_stamp;
		queue->read_completion_wallclock_ns = read_wall_clock;
	}
	queue->start_poll = start_poll;
	queue->next_poll = next_poll;
	queue->end_poll = end_poll;
	queue->read_opcode = read_opcode;
	queue->read_vendor_err = read_vendor_err;
	queue->read_byte_len = read_byte_len;
	queue->read_imm_data = read_imm_data;
	queue->read_qp_num = read_qp_num;
	queue->read_src_qp = read_src_qp;
	queue->read_wc_flags = read_wc_flags;
	queue->read_slid = read_slid;
	queue->read_sl = read_sl;
	queue->read_dlid_path_bits = read_dlid_path_bits;
	return queue;
}
