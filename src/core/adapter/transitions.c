/* A queue pair's state machine, with the attributes that InfiniBand requires and allows at each transition. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

enum {
	FOR_UD = 1 << 0,
	FOR_UC = 1 << 1,
	FOR_RC = 1 << 2,
	FOR_XRC_SEND = 1 << 3,
	FOR_XRC_RECV = 1 << 4,
	FOR_REQUESTER = FOR_RC | FOR_XRC_SEND,
	FOR_RESPONDER = FOR_RC | FOR_XRC_RECV,
	FOR_RELIABLE = FOR_REQUESTER | FOR_RESPONDER,
	FOR_CONNECTED = FOR_UC | FOR_RELIABLE,
	FOR_ALL = FOR_UD | FOR_CONNECTED
};
enum { TIMER_MAX = 31, RETRIES_MAX = 7 };

#define STEP(from, to) (UINT64_C(1) << (IBV_QPS_##from * 8 + IBV_QPS_##to))
#define INTO_INIT STEP(RESET, INIT)
#define WITHIN_INIT STEP(INIT, INIT)
#define INTO_RTR STEP(INIT, RTR)
#define INTO_RTS STEP(RTR, RTS)
#define BACK_TO_RTS (STEP(RTS, RTS) | STEP(SQD, RTS))
#define WITHIN_SQD STEP(SQD, SQD)
#define ANY_STEP (INTO_INIT | WITHIN_INIT | INTO_RTR | INTO_RTS | BACK_TO_RTS | WITHIN_SQD | STEP(RTS, SQD))

#define FIELD(bit, field)                                                                                              \
	"IBV_QP_" #bit, offsetof(struct ibv_qp_attr, field), sizeof(((struct ibv_qp_attr *)0)->field), IBV_QP_##bit

static const struct attribute {
	const char *name;
	size_t offset, size;
	unsigned bit, types;
	uint64_t required_at, allowed_at;
} attributes[] = {
	{ FIELD(CUR_STATE, cur_qp_state), FOR_ALL, 0, INTO_RTS | BACK_TO_RTS },
	{ FIELD(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify), FOR_ALL, 0, STEP(RTS, SQD) },
	{ FIELD(ACCESS_FLAGS, qp_access_flags), FOR_CONNECTED, INTO_INIT, ANY_STEP & ~STEP(RTS, SQD) },
	{ FIELD(PKEY_INDEX, pkey_index), FOR_ALL, INTO_INIT, WITHIN_INIT | INTO_RTR | WITHIN_SQD },
	{ FIELD(PORT, port_num), FOR_ALL, INTO_INIT, WITHIN_INIT | WITHIN_SQD },
	{ FIELD(QKEY, qkey), FOR_UD, INTO_INIT, ANY_STEP & ~STEP(RTS, SQD) },
	{ FIELD(AV, ah_attr), FOR_CONNECTED, INTO_RTR, WITHIN_SQD },
	{ FIELD(PATH_MTU, path_mtu), FOR_CONNECTED, INTO_RTR, 0 },
	{ FIELD(TIMEOUT, timeout), FOR_RELIABLE, INTO_RTS, WITHIN_SQD },
	{ FIELD(RETRY_CNT, retry_cnt), FOR_REQUESTER, INTO_RTS, WITHIN_SQD },
	{ FIELD(RNR_RETRY, rnr_retry), FOR_REQUESTER, INTO_RTS, WITHIN_SQD },
	{ FIELD(RQ_PSN, rq_psn), FOR_CONNECTED, INTO_RTR, 0 },
	{ FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic), FOR_REQUESTER, INTO_RTS, WITHIN_SQD },
	{ FIELD(MIN_RNR_TIMER, min_rnr_timer), FOR_RESPONDER, INTO_RTR, INTO_RTS | BACK_TO_RTS | WITHIN_SQD },
	{ FIELD(SQ_PSN, sq_psn), FOR_ALL, INTO_RTS, 0 },
	{ FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic), FOR_RESPONDER, INTO_RTR, WITHIN_SQD },
	{ FIELD(DEST_QPN, dest_qp_num), FOR_CONNECTED, INTO_RTR, 0 },
};

const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
	return (unsigned)state < COUNT_OF(names) ? names[state] : "an unknown state";
}

static int check_step(const struct queue_pair *pair, enum ibv_qp_state from, enum ibv_qp_state to, unsigned mask)
{
	static const unsigned type_bits[] = { [IBV_QPT_RC] = FOR_RC,
		                              [IBV_QPT_UC] = FOR_UC,
		                              [IBV_QPT_UD] = FOR_UD,
		                              [IBV_QPT_XRC_SEND] = FOR_XRC_SEND,
		                              [IBV_QPT_XRC_RECV] = FOR_XRC_RECV };
	const unsigned type = type_bits[pair->public.qp_type];
	uint64_t step =
		(unsigned)from <= IBV_QPS_ERR && (unsigned)to <= IBV_QPS_ERR ? UINT64_C(1) << (from * 8 + to) : 0;
	uint32_t number = pair->public.qp_num;
	if (!(step & ANY_STEP) && to != IBV_QPS_RESET && (to != IBV_QPS_ERR || from == IBV_QPS_RESET))
		return misuse(-EINVAL, "queue pair %#x cannot go from %s to %s", number, state_name(from),
		              state_name(to));
	for (const struct attribute *one = attributes; one < attributes + COUNT_OF(attributes); mask &= ~one++->bit) {
		bool is_required = (one->types & type) && (one->required_at & step),
		     is_allowed = (one->types & type) && (one->allowed_at & step);
		/* Devices ignore what belongs to the other half of an XRC connection, and programs pass it. */
		is_allowed |=
			(type & (FOR_XRC_SEND | FOR_XRC_RECV)) && (one->types & FOR_RC) && (one->required_at & step);
		if (mask & one->bit ? !is_required && !is_allowed : is_required)
			return misuse(-EINVAL, "queue pair %#x %s %s to go from %s to %s", number,
			              is_required ? "needs" : "must not be given", one->name, state_name(from),
			              state_name(to));
	}
	mask &= ~(unsigned)IBV_QP_STATE;
	return mask ? misuse(-EINVAL, "the device cannot change the attributes %#x of a queue pair", mask) : 0;
}

static int check_values(const struct ibv_qp_attr *wanted, unsigned mask)
{
	if (((mask & IBV_QP_PORT) && wanted->port_num != ADAPTER_PORT) || wanted->pkey_index != 0)
		return misuse(-EINVAL, "a queue pair's port_num must be 1, and its pkey_index 0");
	if ((mask & IBV_QP_PATH_MTU) && (wanted->path_mtu < IBV_MTU_256 || wanted->path_mtu > IBV_MTU_4096))
		return misuse(-EINVAL, "a queue pair's path_mtu is %d, which is no enum ibv_mtu", wanted->path_mtu);
	if (wanted->timeout > TIMER_MAX || wanted->min_rnr_timer > TIMER_MAX)
		return misuse(-EINVAL, "a queue pair's timeout and min_rnr_timer go up to %d", TIMER_MAX);
	if (wanted->max_rd_atomic > ADAPTER_READS_MAX || wanted->max_dest_rd_atomic > ADAPTER_READS_MAX)
		return misuse(-EINVAL, "a queue pair's max_rd_atomic and max_dest_rd_atomic go up to %d",
		              ADAPTER_READS_MAX);
	return mask & IBV_QP_AV ? ah_check(&wanted->ah_attr) : 0;
}

static void set_peer(struct queue_pair *pair)
{
	if (pair->loan.connection)
		direct_access_end_loans();
	list_remove(&pair->in_schedule);
	peer_release(pair->peer);
	pair->peer = peer_hold_by_ah(&pair->attributes.ah_attr, pair->attributes.dest_qp_num);
}

static void stop(struct queue_pair *pair)
{
	if (adapter.delayed_ack_pair == pair)
		adapter.delayed_ack_pair = NULL;
	pair->has_lost_completion = false;
	responder_stop(pair);
	service_timer_stop(&pair->pause_timer);
	list_remove(&pair->in_schedule);
	list_remove(&pair->checks.in_held);
}

static void describe_new_state(struct queue_pair *pair)
{
	if (pair->is_described)
		usage_describe(pair, NULL);
}

void queue_pair_fail(struct queue_pair *pair)
{
	bool is_new = state_of(pair) != IBV_QPS_ERR;
	bypass_leave(pair);
	pair->attributes.qp_state = IBV_QPS_ERR;
	stop(pair);
	while (pair->requester.done != pair->requester.posted)
		request_complete(pair, IBV_WC_WR_FLUSH_ERR);
	receives_flush(pair);
	if (is_new && pair->public.srq)
		queue_pair_raise(pair, IBV_EVENT_QP_LAST_WQE_REACHED);
	if (is_new)
		describe_new_state(pair);
}

void queue_pair_reset(struct queue_pair *pair)
{
	struct requester *requester = &pair->requester;
	if (pair->loan.connection)
		direct_access_end_loans();
	bypass_leave(pair);
	stop(pair);
	completions_disown(pair->public.send_cq, &requester->freed);
	peer_release(pair->peer);
	pair->peer = NULL;
	free(requester->grants);
	/* `attempt` keeps counting, so that a refusal from before the reset is not taken for a new one. */
	*requester = (struct requester){ .entries = requester->entries,
		                         .stride = requester->stride,
		                         .mask = requester->mask,
		                         .attempt = (uint8_t)(requester->attempt + 1) };
	pair->own_receives.taken = pair->own_receives.posted;
	pair->responder.has_receive = pair->responder.has_refused = pair->responder.has_heard = false;
	pair->attributes = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET, .cap = pair->attributes.cap };
}

static void apply(struct queue_pair *pair, const struct ibv_qp_attr *all, unsigned mask)
{
	bypass_leave(pair);
	pair->attributes = *all;
	pair->attributes.dest_qp_num &= QP_NUMBER_MASK;
	pair->attributes.retry_cnt &= RETRIES_MAX;
	pair->attributes.rnr_retry &= RETRIES_MAX;
	if (mask & IBV_QP_AV)
		set_peer(pair);
	if (mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC))
		aliases_revoke(&pair->responder.aliases);
	if (mask & IBV_QP_RQ_PSN)
		pair->responder.expected = pair->attributes.rq_psn &= SEQUENCE_MASK;
	if (mask & IBV_QP_SQ_PSN) {
		pair->requester.oldest_sequence = pair->attributes.sq_psn &= SEQUENCE_MASK;
		pair->requester.break_at = is_reliable(pair) ? settings()->faults.break_after : 0;
	}
	pair->requester.owes_drained_event = (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) && all->en_sqd_async_notify;
	queue_pair_schedule(pair);
}

int queue_pair_modify(struct queue_pair *pair, const struct ibv_qp_attr *wanted, unsigned mask)
{
	struct ibv_qp_attr all = pair->attributes;
	all.qp_state = mask & IBV_QP_STATE ? wanted->qp_state : state_of(pair);
	for (const struct attribute *one = attributes; one < attributes + COUNT_OF(attributes); one++)
		if (mask & one->bit)
			memcpy((char *)&all + one->offset, (const char *)wanted + one->offset, one->size);
	int error = check_step(pair, state_of(pair), all.qp_state, mask);
	if (error || (error = check_values(&all, mask)) != 0)
		return error;
	if (all.qp_state == IBV_QPS_RESET) {
		queue_pair_reset(pair);
		completions_purge(pair->public.send_cq, pair->public.qp_num);
		completions_purge(pair->public.recv_cq, pair->public.qp_num);
	} else if (all.qp_state == IBV_QPS_ERR) {
		queue_pair_fail(pair);
	} else {
		apply(pair, &all, mask);
	}
	pair->public.state = all.qp_state;
	describe_new_state(pair);
	return 0;
}

int shunt_adapter_modify_qp(struct ibv_qp *pair, const struct ibv_qp_attr *wanted, unsigned mask)
{
	int error = adapter_enter_unbiased(pair->context);
	if (!error) {
		error = queue_pair_modify(queue_pair_of(pair), wanted, mask);
		adapter_leave();
	}
	return error;
}
