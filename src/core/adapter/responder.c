/* Carrying out a connected peer's requests, and answering them. An unreliable queue pair drops what it would refuse. */
#include "core/adapter/queue_pair.h"
#include "core/adapter/unpinned.h"

#define UNMAPPED "the program has unmapped the key's region, or taken its rights away"

static struct packet answer_to(const struct packet *request, enum packet_type type, uint32_t detail)
{
	return (struct packet){ .type = (uint8_t)type,
		                .attempt = request->attempt,
		                .to = request->from,
		                .from = request->to,
		                .sequence = request->sequence,
		                .immediate = detail };
}

void refuse_request(struct peer *peer, const struct packet *packet, enum refusal refusal)
{
	const struct packet answer = answer_to(packet, PACKET_NOT_TAKEN, refusal);
	if (!(packet->flags & PACKET_UNRELIABLE))
		peer_send_or_queue(peer, &answer, sizeof answer);
}

/* Ends the current message and, on a reliable queue pair, schedules an answer of that type. */
static void queue_answer(struct queue_pair *pair, enum packet_type type, uint32_t detail)
{
	struct responder *responder = &pair->responder;
	if (is_reliable(pair)) {
		responder->pending_answer = answer_to(&responder->first, type, detail);
		responder->has_refused = type != PACKET_ACK;
		responder->refused_attempt = responder->first.attempt;
		queue_pair_schedule(pair);
	}
	responder->first.type = 0;
}

void responder_fail(struct queue_pair *pair)
{
	if (pair->responder.responses_done == pair->responder.responses_added)
		queue_pair_fail(pair);
}

/* The next three functions refuse the current message, and return false for their callers to pass on. */

static bool refuse_for_now(struct queue_pair *pair)
{
	log_line(is_reliable(pair) ? LOG_DEBUG : LOG_WARN,
	         "shunt0: a message came to queue pair %#x, which has no receive posted", pair->public.qp_num);
	if (is_reliable(pair) && !list_linked(&pair->responder.in_waiting))
		list_append(&pair->receives->waiting, &pair->responder.in_waiting);
	queue_answer(pair, PACKET_NOT_READY, pair->attributes.min_rnr_timer);
	return false;
}

static bool refuse_for_good(struct queue_pair *pair, enum ibv_wc_status status, const char *why)
{
	const struct responder *responder = &pair->responder;
	log_line(LOG_ERROR, "shunt0: queue pair %#x refused its peer's access to %u bytes at %#jx with key %#x: %s",
	         pair->public.qp_num, responder->first.length, (uintmax_t)responder->target.address,
	         responder->target.key, why);
	queue_answer(pair, PACKET_FAILED, status);
	if (is_reliable(pair)) {
		queue_pair_raise(pair,
		                 status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
		responder_fail(pair);
	}
	return false;
}

static bool fail_receive(struct queue_pair *pair, enum ibv_wc_status status, const char *why)
{
	queue_answer(pair, PACKET_FAILED, status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
	receive_fail(pair, status, why);
	return false;
}

static void offer_grant(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	struct packet packet = answer_to(&responder->first, PACKET_GRANT, 0);
	struct packet_grant grant;
	unsigned rights = pair->attributes.qp_access_flags &
	                  (pair->attributes.max_dest_rd_atomic ? ~0U : (unsigned)IBV_ACCESS_REMOTE_WRITE);
	if (pair->public.qp_type == IBV_QPT_RC && responder->peer->may_be_direct &&
	    key_grant(responder->target.key, rights, &responder->aliases, &grant))
		peer_send(responder->peer,
		          (const struct iovec[]){ { &packet, sizeof packet }, { &grant, sizeof grant } }, 2);
}

/* UCX makes sure that its writes have landed by reading a word at address 0, with a key that it can make only on
 * NVIDIA's devices. Elsewhere it sends this key, which names no region. The answer is a zero, so that programs which
 * call ucp_worker_fence run here as they do on those devices. */
static bool is_flush(const struct responder *responder)
{
	enum { NO_FLUSH_KEY = 0xff };
	return responder->first.type == PACKET_READ && responder->target.key == NO_FLUSH_KEY &&
	       responder->target.address == 0 && responder->first.length == sizeof(uint64_t);
}

/* Checks a whole access at its first packet, so that an invalid one changes no byte. An empty access names no
 * memory. */
static bool check_target(struct queue_pair *pair, unsigned right, char **place)
{
	const struct responder *responder = &pair->responder;
	if (!(pair->attributes.qp_access_flags & right))
		return refuse_for_good(pair, IBV_WC_REM_INV_REQ_ERR, "its qp_access_flags do not allow that");
	if (right != IBV_ACCESS_REMOTE_WRITE &&
	    (pair->attributes.max_dest_rd_atomic == 0 ||
	     responder->responses_added - responder->responses_done == ADAPTER_READS_MAX))
		return refuse_for_good(pair, IBV_WC_REM_INV_REQ_ERR,
		                       "its max_dest_rd_atomic (or responder_resources) is too low");
	if ((right == IBV_ACCESS_REMOTE_ATOMIC || (responder->first.more & MORE_ATOMIC_WRITE)) &&
	    (responder->first.length != sizeof(uint64_t) || responder->target.address % sizeof(uint64_t)))
		return refuse_for_good(pair, IBV_WC_REM_INV_REQ_ERR, "an atomic needs an 8-byte aligned address");
	if (unlikely(is_flush(responder)))
		return true;
	const char *wrong = responder->first.length
	                            ? key_check(pair->responder_domain, responder->target.key,
	                                        responder->target.address, responder->first.length, right, place)
	                            : NULL;
	if (wrong || (responder->first.length && (wrong = window_check_pair(pair, responder->target.key))))
		return refuse_for_good(pair, IBV_WC_REM_ACCESS_ERR, wrong);
	if (right == IBV_ACCESS_REMOTE_ATOMIC && unpinned_fault_in(*place, sizeof(uint64_t), true) == -EFAULT)
		return refuse_for_good(pair, IBV_WC_REM_ACCESS_ERR, UNMAPPED);
	if ((responder->first.flags & PACKET_WANTS_GRANT) && responder->first.length)
		offer_grant(pair);
	return true;
}

static void respond(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	const struct packet_target *target = &responder->target;
	bool is_atomic = responder->first.type != PACKET_READ, adds = responder->first.type == PACKET_ADD;
	struct access access = { .kind = adds ? ACCESS_ADD : ACCESS_COMPARE_SWAP,
		                 .operand = adds ? target->compare_or_add : target->swap,
		                 .expected = target->compare_or_add };
	char *place = NULL;
	if (!check_target(pair, is_atomic ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ, &place))
		return;
	if (is_atomic && place)
		access_apply(&access, place);
	adapter.writes += is_atomic;
	usage_count(pair, responder->peer, is_atomic ? FLOW_RECEIVED : FLOW_SENT, responder->first.length);
	responder->responses[responder->responses_added++ % ADAPTER_READS_MAX] =
		(struct response){ pair->responder_domain,
		                   target->address,
		                   access.before,
		                   target->key,
		                   responder->expected,
		                   responder->first.length,
		                   0,
		                   is_atomic || is_flush(responder) };
	responder->expected = (responder->expected + 1) & SEQUENCE_MASK;
	responder->first.type = responder->pending_answer.type = 0;
	responder_pump(pair); /* now if there is room, so that a read is unlikely to see a write that follows it */
}

static bool begin_message(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	const struct packet *first = &responder->first;
	char *place;
	const bool is_placed = first->type == PACKET_WRITE && responder->target.is_placed && is_reliable(pair) &&
	                       responder->peer->may_be_direct;
	responder->arrived_bytes = is_placed ? first->length : 0;
	if (first->type == PACKET_WRITE && !check_target(pair, IBV_ACCESS_REMOTE_WRITE, &place))
		return false;
	if ((first->type == PACKET_SEND || (first->flags & PACKET_IMMEDIATE)) && !receive_take(pair))
		return refuse_for_now(pair);
	if (first->type == PACKET_SEND && first->length > responder->receive->size)
		return fail_receive(pair, IBV_WC_LOC_LEN_ERR, "the message is longer than its buffers");
	return true;
}

static bool place_bytes(struct queue_pair *pair, const char *bytes, size_t size)
{
	const struct responder *responder = &pair->responder;
	const char *wrong;
	char *place;
	if (responder->first.type == PACKET_SEND) {
		wrong = receive_fill(pair, responder->arrived_bytes, bytes, size);
		return !wrong || fail_receive(pair, IBV_WC_LOC_PROT_ERR, wrong);
	}
	if ((wrong = key_check(pair->responder_domain, responder->target.key,
	                       responder->target.address + responder->arrived_bytes, size, IBV_ACCESS_REMOTE_WRITE,
	                       &place)))
		return refuse_for_good(pair, IBV_WC_REM_ACCESS_ERR, wrong);
	adapter.writes++;
	return unpinned_write(place, bytes, size) || refuse_for_good(pair, IBV_WC_REM_ACCESS_ERR, UNMAPPED);
}

static void end_message(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	const struct packet *first = &responder->first;
	const bool invalidates = first->type == PACKET_SEND && (first->more & MORE_INVALIDATES);
	const char *wrong = unlikely(invalidates) ? window_check_pair(pair, first->immediate) : NULL;
	if (unlikely(invalidates) && (wrong || (wrong = window_invalidate(pair->responder_domain, first->immediate)))) {
		fail_receive(pair, IBV_WC_LOC_PROT_ERR, wrong);
		return;
	}
	if (first->type == PACKET_SEND || (first->flags & PACKET_IMMEDIATE)) {
		struct completion completion = {
			.public = { .opcode = first->type == PACKET_SEND ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
			            .byte_len = first->length,
			            .imm_data = first->immediate,
			            .src_qp = first->from,
			            .wc_flags = invalidates                       ? IBV_WC_WITH_INV
			                        : first->flags & PACKET_IMMEDIATE ? IBV_WC_WITH_IMM
			                                                          : 0,
			            .slid = pair->attributes.ah_attr.dlid,
			            .sl = first->service_level },
			.is_solicited = first->flags & PACKET_SOLICITED,
		};
		receive_complete(pair, &completion);
	} else {
		usage_count(pair, responder->peer, FLOW_RECEIVED, first->length);
	}
	responder->expected = (responder->expected + 1) & SEQUENCE_MASK;
	queue_answer(pair, PACKET_ACK, 0);
}

static bool take_first(struct queue_pair *pair, const struct packet *packet, const char **bytes, size_t *size)
{
	struct responder *responder = &pair->responder;
	size_t target_size = packet_has_target(packet) ? sizeof responder->target : 0;
	if (unlikely(packet->type == 0 || *size < target_size || (packet->type > PACKET_WRITE && !is_reliable(pair))))
		return false;
	responder->first = *packet;
	responder->has_refused = false;
	if (target_size)
		memcpy(&responder->target, *bytes, sizeof responder->target);
	*bytes += target_size;
	*size -= target_size;
	if (unlikely(is_reliable(pair) && packet->sequence != responder->expected)) {
		queue_answer(pair, PACKET_NOT_TAKEN, REFUSED_SEQUENCE);
		return false;
	}
	if (unlikely(!responder->has_heard) && state_of(pair) == IBV_QPS_RTR)
		queue_pair_raise(pair, IBV_EVENT_COMM_EST);
	responder->has_heard = true;
	if (unlikely(adapter.is_checking))
		check_path_mtu(pair, (enum ibv_mtu)((packet->more & MORE_MTU) >> MORE_MTU_SHIFT));
	if (unlikely(pair->xrcd) && !xrc_select_queue(pair, packet->more & MORE_SRQ_NUMBER))
		return refuse_for_good(pair, IBV_WC_REM_INV_REQ_ERR,
		                       "its XRC domain has no shared receive queue of that number in this process");
	if (packet->type <= PACKET_WRITE)
		return begin_message(pair);
	respond(pair);
	return false;
}

void responder_take_request(struct queue_pair *pair, struct peer *peer, const struct packet *packet, const char *bytes,
                            size_t size)
{
	struct responder *responder = &pair->responder;
	if (unlikely(responder->peer != peer)) {
		list_remove(&pair->in_schedule);
		queue_pair_schedule(pair);
		peer_release(responder->peer);
		(responder->peer = peer)->references++;
	}
	if (unlikely(responder->pending_answer.type == PACKET_FAILED ||
	             (responder->has_refused && packet->attempt == responder->refused_attempt)) ||
	    (packet->flags & PACKET_FIRST ? !take_first(pair, packet, &bytes, &size) : !responder->first.type))
		return;
	uint64_t left = responder->first.length - responder->arrived_bytes;
	if (unlikely(size > left || !(packet->flags & PACKET_LAST) == (size == left))) {
		refuse_for_good(pair, IBV_WC_REM_INV_REQ_ERR, "its packets do not add up to its length");
	} else if (size == 0 || place_bytes(pair, bytes, size)) {
		responder->arrived_bytes += size;
		if (size == left)
			end_message(pair);
	}
}

static struct packet answer_from(const struct queue_pair *pair, enum packet_type type, uint32_t sequence)
{
	struct packet answer = answer_to(&pair->responder.first, type, 0);
	answer.sequence = sequence;
	return answer;
}

/* Returns false if the response must wait, or has failed. The key is checked for each piece, since the region may have
 * been deregistered. */
static bool send_response(struct queue_pair *pair, struct response *response)
{
	struct responder *responder = &pair->responder;
	struct packet packet = answer_from(pair, PACKET_RESPONSE, response->sequence);
	do {
		char *place = (char *)&response->before;
		uint32_t size = (uint32_t)min_size(response->size - response->sent, PIECE_SIZE);
		const char *wrong = response->is_word || size == 0 ? NULL
		                                                   : key_check(response->domain, response->key,
		                                                               response->address + response->sent, size,
		                                                               IBV_ACCESS_REMOTE_READ, &place);
		if (!wrong && !response->is_word && unpinned_fault_in(place, size, false) == -EFAULT)
			wrong = UNMAPPED;
		if (wrong) {
			responder->responses_done = responder->responses_added;
			responder->first.sequence = response->sequence;
			responder->first.length = response->size;
			responder->target =
				(struct packet_target){ .address = response->address, .key = response->key };
			return refuse_for_good(pair, IBV_WC_REM_ACCESS_ERR, wrong);
		}
		packet.flags = response->sent + size == response->size ? PACKET_LAST : 0;
		if (queue_pair_send(pair, responder->peer,
		                    (const struct iovec[]){ { &packet, sizeof packet }, { place, size } },
		                    2) == -EAGAIN)
			return false;
		response->sent += size;
	} while (response->sent < response->size);
	return true;
}

void responder_pump(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	for (; responder->responses_done != responder->responses_added; responder->responses_done++)
		if (!send_response(pair, &responder->responses[responder->responses_done % ADAPTER_READS_MAX]))
			return;
	if (unlikely(responder->pending_answer.type == PACKET_FAILED))
		queue_pair_fail(pair);
	if (responder->pending_answer.type &&
	    queue_pair_send(pair, responder->peer,
	                    &(struct iovec){ &responder->pending_answer, sizeof responder->pending_answer },
	                    1) == -EAGAIN)
		return;
	responder->pending_answer.type = 0;
	if (unlikely(responder->owes_resume) && responder->peer) {
		const struct packet resume = answer_from(pair, PACKET_RESUME, 0);
		peer_send_or_queue(responder->peer, &resume, sizeof resume);
		responder->owes_resume = false;
	}
}

/* A requester has no ack timer, so it must be told of every answer that will not come. */
void responder_stop(struct queue_pair *pair)
{
	struct responder *responder = &pair->responder;
	struct packet last = responder->pending_answer;
	if (responder->responses_done != responder->responses_added && last.type != PACKET_FAILED) {
		last = answer_from(pair, PACKET_NOT_TAKEN,
		                   responder->responses[responder->responses_done % ADAPTER_READS_MAX].sequence);
		last.immediate = REFUSED_NOT_READY;
	}
	if (last.type && responder->peer)
		peer_send_or_queue(responder->peer, &last, sizeof last);
	if (responder->first.type && responder->peer)
		refuse_request(responder->peer, &responder->first, REFUSED_NOT_READY);
	list_remove(&pair->in_schedule);
	peer_release(responder->peer);
	responder->peer = NULL;
	responder->responses_done = responder->responses_added;
	responder->first.type = responder->pending_answer.type = 0;
	responder->owes_resume = false;
	list_remove(&responder->in_waiting);
	aliases_revoke(&responder->aliases);
}
