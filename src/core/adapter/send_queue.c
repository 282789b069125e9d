/* Posting to a send queue: what a driver checks before the device ever sees a request. */
#include "core/adapter/queue_pair.h"

enum { KNOWN_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE };

#define OPCODE(name) (1U << IBV_WR_##name)

static bool is_offered(const struct queue_pair *pair, enum ibv_wr_opcode opcode)
{
	enum {
		SENDS = OPCODE(SEND) | OPCODE(SEND_WITH_IMM),
		UNRELIABLE = SENDS | OPCODE(RDMA_WRITE) | OPCODE(RDMA_WRITE_WITH_IMM) | OPCODE(BIND_MW) |
		             OPCODE(LOCAL_INV) | OPCODE(SEND_WITH_INV),
		ALL = UNRELIABLE | OPCODE(RDMA_READ) | OPCODE(ATOMIC_CMP_AND_SWP) | OPCODE(ATOMIC_FETCH_AND_ADD) |
		      1U << WR_ATOMIC_WRITE,
	};
	static const unsigned by_type[] = { [IBV_QPT_RC] = ALL,
		                            [IBV_QPT_UC] = UNRELIABLE,
		                            [IBV_QPT_UD] = SENDS,
		                            [IBV_QPT_XRC_SEND] = ALL,
		                            [IBV_QPT_XRC_RECV] = 0 };
	return (unsigned)opcode <= WR_ATOMIC_WRITE && (by_type[pair->public.qp_type] >> opcode & 1);
}

static int check(const struct queue_pair *pair, const struct ibv_send_wr *wanted, uint32_t position)
{
	const struct ibv_qp_cap *cap = &pair->attributes.cap;
	uint32_t number = pair->public.qp_num;
	if (unlikely(state_of(pair) < IBV_QPS_RTS))
		return misuse(-EINVAL, "a send was posted to queue pair %#x in %s, before it reached RTS", number,
		              state_name(state_of(pair)));
	if (unlikely(!is_offered(pair, wanted->opcode) || (wanted->send_flags & ~(unsigned)KNOWN_FLAGS)))
		return misuse(-EINVAL, "queue pair %#x is of a type that has no opcode %d with flags %#x", number,
		              wanted->opcode, wanted->send_flags);
	if (unlikely((uint32_t)wanted->num_sge > cap->max_send_sge))
		return misuse(-EINVAL, "a send has %d scatter entries, and queue pair %#x was made for %u",
		              wanted->num_sge, number, cap->max_send_sge);
	if (unlikely(position - pair->requester.freed >= cap->max_send_wr))
		return misuse(-ENOMEM,
		              "the send queue of %#x is full at %u requests: a slot is free only once a completion for "
		              "it, or for a later request, has been polled",
		              number, cap->max_send_wr);
	if (unlikely(pair->public.qp_type == IBV_QPT_UD && !wanted->wr.ud.ah))
		return misuse(-EINVAL, "a datagram from queue pair %#x has no address handle", number);
	if (unlikely(wanted->opcode == IBV_WR_BIND_MW && !wanted->bind_mw.mw))
		return misuse(-EINVAL, "a request to bind on queue pair %#x has no window", number);
	return 0;
}

static struct window_binding binding_of(const struct ibv_send_wr *wanted)
{
	const struct ibv_mw_bind_info *info = &wanted->bind_mw.bind_info;
	return (struct window_binding){ .address = info->addr,
		                        .size = info->length,
		                        .window_handle = wanted->bind_mw.mw->handle,
		                        .window_serial = window_serial(wanted->bind_mw.mw),
		                        .key = wanted->bind_mw.rkey,
		                        .region_key = info->mr ? info->mr->lkey : 0,
		                        .rights = info->mw_access_flags };
}

static int copy_list(const struct queue_pair *pair, struct request *request, const struct ibv_send_wr *wanted)
{
	request->size = 0;
	for (int i = 0; i < wanted->num_sge; i++)
		request->size += (request->list[i] = wanted->sg_list[i]).length;
	if (request_is_answered_with_data(request))
		request->flags &= ~(unsigned)IBV_SEND_INLINE; /* which drivers ignore there */
	if (!(request->flags & IBV_SEND_INLINE))
		return 0;
	if (unlikely(request->size > pair->attributes.cap.max_inline_data))
		return misuse(-EINVAL, "a send has %ju inline bytes, and queue pair %#x was granted %u",
		              (uintmax_t)request->size, pair->public.qp_num, pair->attributes.cap.max_inline_data);
	char *to = (char *)request->list;
	for (int i = 0; i < wanted->num_sge; to += wanted->sg_list[i++].length)
		if (wanted->sg_list[i].length > 0)
			copy_bytes(to, (const char *)wanted->sg_list[i].addr, wanted->sg_list[i].length);
	return 0;
}

int send_queue_write(const struct queue_pair *pair, const struct ibv_send_wr *wanted, uint32_t position)
{
	int error = check(pair, wanted, position);
	if (unlikely(error))
		return error;
	struct request *request = request_at(pair, position);
	request->id = wanted->wr_id;
	request->opcode = wanted->opcode;
	request->flags = wanted->send_flags | (pair->signals_all ? IBV_SEND_SIGNALED : 0U);
	request->immediate = wanted->imm_data;
	request->srq_number = pair->public.qp_type == IBV_QPT_XRC_SEND ? wanted->qp_type.xrc.remote_srqn : 0;
	if (pair->public.qp_type == IBV_QPT_UD) {
		request->datagram.ah_attr = container_of(wanted->wr.ud.ah, struct address_handle, public)->ah_attr;
		request->datagram.to = wanted->wr.ud.remote_qpn & QP_NUMBER_MASK;
		request->datagram.qkey = wanted->wr.ud.remote_qkey;
	} else if (unlikely(wanted->opcode == IBV_WR_BIND_MW)) {
		request->binding = binding_of(wanted);
	} else if (request_is_atomic(request)) {
		request->target = (struct packet_target){ wanted->wr.atomic.remote_addr, wanted->wr.atomic.rkey, 0,
			                                  wanted->wr.atomic.compare_add, wanted->wr.atomic.swap };
	} else {
		request->target =
			(struct packet_target){ .address = wanted->wr.rdma.remote_addr, .key = wanted->wr.rdma.rkey };
	}
	return copy_list(pair, request, wanted);
}

/* Leaves *requests at the first that is refused. */
static int post_under_lock(struct queue_pair *pair, struct ibv_send_wr **requests, bool is_all_or_none)
{
	int error = adapter_enter(pair->public.context);
	if (unlikely(error))
		return error;
	bypass_leave(pair);
	uint32_t position = pair->requester.posted;
	for (; *requests && (error = send_queue_write(pair, *requests, position)) == 0; *requests = (*requests)->next)
		position++;
	if (unlikely(adapter.is_checking) && (!error || !is_all_or_none))
		check_hold_requests(pair, position);
	if (!error || !is_all_or_none)
		pair->requester.posted = position;
	if (unlikely(state_of(pair) == IBV_QPS_ERR))
		queue_pair_fail(pair);
	else
		queue_pair_schedule(pair);
	bypass_consider(pair);
	adapter_leave();
	return error;
}

int shunt_adapter_post_send(struct ibv_qp *public, struct ibv_send_wr *requests, struct ibv_send_wr **refused)
{
	struct queue_pair *pair = queue_pair_of(public);
	claims_count_call();
	const bool may_bypass = completion_queue_is_bypassing(completion_queue_of(public->send_cq)) &&
	                        (refused || (requests && !requests->next));
	int error = may_bypass ? bypass_post(pair, &requests) : -EAGAIN;
	if (error == -EAGAIN)
		error = post_under_lock(pair, &requests, !refused);
	if (error && refused)
		*refused = requests;
	return error;
}
