/* What a reliable requester does with its responder's answers: completing, going back, and giving up. */
#include "core/adapter/queue_pair.h"

enum { RETRY_FOR_EVER = 7, TIMER_CODES = 32 };
/* The longest pause before resending after PACKET_NOT_TAKEN. It is shorter than a device's, so that a peer that was
 * only slow to reach RTR costs little. */
#define NOT_TAKEN_PAUSE_MAX (5 * MILLISECOND)
/* The pause for an rnr_retry of 7. PACKET_RESUME ends it at once, so it only serves to detect a vanished responder. */
#define ENDLESS_RETRY_PAUSE (100 * MILLISECOND)
#define LOSS_WAIT_MAX SECOND

static uint32_t in_flight(const struct requester *requester)
{
	return requester->next - requester->done;
}

static void complete_oldest(struct queue_pair *pair)
{
	pair->requester.reads -= request_is_answered_with_data(request_at(pair, pair->requester.done));
	pair->requester.oldest_sequence++;
	request_complete(pair, IBV_WC_SUCCESS);
}

/* Completes the `count` oldest requests. Returns false on meeting a read or atomic, which only its response
 * completes. */
static bool acknowledge(struct queue_pair *pair, uint32_t count)
{
	for (; count > 0 && !request_is_answered_with_data(request_at(pair, pair->requester.done)); count--)
		complete_oldest(pair);
	return count == 0;
}

static void go_back(struct queue_pair *pair, uint64_t pause)
{
	struct requester *requester = &pair->requester;
	requester->next = requester->done;
	requester->sent_bytes = requester->answered_bytes = requester->reads = 0;
	requester->attempt++;
	requester->is_paused = service_timer_start(&pair->pause_timer, deadline_after(pause)) == 0;
}

void requester_timer_expired(struct service_timer *timer)
{
	struct queue_pair *pair = container_of(timer, struct queue_pair, pause_timer);
	adapter_enter_unbiased(NULL);
	pair->requester.is_paused = false;
	queue_pair_schedule(pair);
	adapter_leave();
}

static uint64_t acknowledgement_timeout(const struct queue_pair *pair)
{
	enum { TIMEOUT_UNIT_NS = 4096 };
	return (uint64_t)TIMEOUT_UNIT_NS << pair->attributes.timeout;
}

static uint64_t time_for_all_retries(const struct queue_pair *pair)
{
	return pair->attributes.timeout ? acknowledgement_timeout(pair) * (pair->attributes.retry_cnt + 1U) : NEVER;
}

/* A device learns of a dead peer only by its time-outs. Programs count on that: ibv_srq_pingpong exits with sends that
 * its peer never took, and would fail if their errors came with its last good completions. */
bool requester_waits_out_loss(struct queue_pair *pair)
{
	struct requester *requester = &pair->requester;
	uint64_t latest = deadline_after(min_size(time_for_all_retries(pair), LOSS_WAIT_MAX));
	if (!requester->give_up_at || requester->give_up_at > latest)
		requester->give_up_at = latest;
	return time_until(requester->give_up_at) > 0 &&
	       service_timer_start(&pair->pause_timer, requester->give_up_at) == 0;
}

static void take_not_taken(struct queue_pair *pair, uint32_t refusal)
{
	static const char *const reasons[REFUSALS] = {
		[REFUSED_NO_SUCH_QP] = "the peer has no queue pair of that number, or has destroyed it",
		[REFUSED_NOT_READY] = "the peer's queue pair is not in RTR or RTS",
		[REFUSED_NOT_PAIRED] = "the peer's queue pair is of another type, or is connected to another",
		[REFUSED_SEQUENCE] = "its sq_psn is not the peer's rq_psn",
	};
	struct requester *requester = &pair->requester;
	uint64_t timeout = acknowledgement_timeout(pair);
	if (!requester->give_up_at)
		requester->give_up_at = deadline_after(time_for_all_retries(pair));
	if (time_until(requester->give_up_at) == 0)
		request_fail(pair, IBV_WC_RETRY_EXC_ERR, reasons[refusal % REFUSALS]);
	else
		go_back(pair, pair->attributes.timeout ? min_size(timeout, NOT_TAKEN_PAUSE_MAX) : NOT_TAKEN_PAUSE_MAX);
}

/* Decodes min_rnr_timer by InfiniBand's table: 10, 20, 30, 40, 60, 80, 120 microseconds and so on; 0 is the longest. */
static uint64_t not_ready_pause(uint32_t code)
{
	code = code % TIMER_CODES ? code % TIMER_CODES : TIMER_CODES;
	return code == 1 ? 10 * MICROSECOND : ((code % 2 ? 30 : 20) * MICROSECOND) << (code / 2 - 1);
}

static void take_not_ready(struct queue_pair *pair, uint32_t timer_code)
{
	pair->requester.give_up_at = 0;
	if (pair->attributes.rnr_retry == RETRY_FOR_EVER)
		go_back(pair, ENDLESS_RETRY_PAUSE);
	else if (pair->requester.not_ready_count++ < pair->attributes.rnr_retry)
		go_back(pair, not_ready_pause(timer_code));
	else
		request_fail(pair, IBV_WC_RNR_RETRY_EXC_ERR,
		             "the peer had no receive posted, and rnr_retry has run out");
}

static void take_failure(struct queue_pair *pair, uint32_t status)
{
	if (status == IBV_WC_REM_ACCESS_ERR)
		request_fail(pair, status, "the peer refused its key, range or right; the peer's log says which");
	else if (status == IBV_WC_REM_INV_REQ_ERR)
		request_fail(pair, status,
		             "the peer's receive is too small, its queue pair does not allow this, or the address is "
		             "not aligned; the peer's log says which");
	else
		request_fail(pair, IBV_WC_REM_OP_ERR, "the peer's receive has a wrong key");
}

static void take_response(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size)
{
	struct requester *requester = &pair->requester;
	const struct request *request = request_at(pair, requester->done);
	uint64_t left = request->size - requester->answered_bytes;
	const char *wrong;
	if (in_flight(requester) == 0 || !request_is_answered_with_data(request) || size > left ||
	    !(packet->flags & PACKET_LAST) == (size == left))
		request_fail(pair, IBV_WC_BAD_RESP_ERR, "the peer's response does not fit it");
	else if ((wrong = keys_scatter(pair->public.pd, request->list, requester->answered_bytes, bytes, size,
	                               PAGES_MAPPED)))
		request_fail(pair, IBV_WC_LOC_PROT_ERR, wrong);
	else if (size == left)
		complete_oldest(pair);
	else
		requester->answered_bytes += size;
}

static void take_ack_or_nak(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size)
{
	struct requester *requester = &pair->requester;
	uint32_t earlier = (packet->sequence - requester->oldest_sequence) & SEQUENCE_MASK;
	/* A request can be refused while it is still being sent. */
	uint32_t answerable = in_flight(requester) + (packet->type != PACKET_ACK && requester->sent_bytes > 0);
	if (earlier >= answerable ||
	    (packet->type != PACKET_ACK && packet->type != PACKET_RESPONSE && packet->attempt != requester->attempt))
		return;
	if (packet->type == PACKET_NOT_TAKEN)
		take_not_taken(pair, packet->immediate);
	else if (!acknowledge(pair, earlier + (packet->type == PACKET_ACK)) && packet->type != PACKET_FAILED)
		request_fail(pair, IBV_WC_BAD_RESP_ERR, "the peer passed over it");
	else if (packet->type == PACKET_RESPONSE)
		take_response(pair, packet, bytes, size);
	else if (packet->type == PACKET_NOT_READY)
		take_not_ready(pair, packet->immediate);
	else if (packet->type == PACKET_FAILED)
		take_failure(pair, packet->immediate);
}

/* Another queue pair may get the receive first, so a pause that is cut short does not count as a retry. */
static void resume(struct requester *requester)
{
	if (requester->is_paused && requester->not_ready_count > 0)
		requester->not_ready_count--;
	requester->is_paused = false;
}

void requester_take_answer(struct queue_pair *pair, const struct packet *packet, const char *bytes, size_t size)
{
	struct requester *requester = &pair->requester;
	if (unlikely(!is_reliable(pair)))
		return;
	if (likely(packet->type <= PACKET_NOT_TAKEN))
		take_ack_or_nak(pair, packet, bytes, size);
	else if (packet->type == PACKET_RESUME)
		resume(requester);
	else if (packet->type == PACKET_GRANT && size == sizeof(struct packet_grant))
		direct_access_learn(pair, (const struct packet_grant *)(const void *)bytes);
	if (requester->next != requester->posted || requester->owes_drained_event)
		queue_pair_schedule(pair);
}
