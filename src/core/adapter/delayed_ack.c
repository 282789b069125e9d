/* Delayed acks. If a program replies to each message at once, the ack is piggybacked on the reply, which halves the
 * cache lines that a round trip moves. The ack is delayed only until the program's next poll, or until the idle timer
 * finds that polling has stopped. Meanwhile it is also stored in shared memory (connection_set_final_value), so the
 * sender still gets it if this process is killed. */
#include "core/adapter/queue_pair.h"

enum { PROMPT_ANSWERS_NEEDED = 8, ATTEMPT_SHIFT = 24, NUMBER_SHIFT = 32 };

void ack_delay_if_reply_is_likely(void)
{
	struct queue_pair *pair = container_of(adapter.busy.next, struct queue_pair, in_schedule);
	if (list_empty(&adapter.busy) || pair->responder.pending_answer.type != PACKET_ACK ||
	    adapter.armed_queues > 0 || !service_timer_is_running(&adapter.idle_timer))
		return;
	const struct responder *responder = &pair->responder;
	struct peer *peer = responder->peer;
	adapter.delayed_ack_pair = pair;
	if (responder->prompt_answers == PROMPT_ANSWERS_NEEDED && peer == pair->peer && peer->connection &&
	    list_empty(&peer->backlog) && pair->requester.next == pair->requester.posted &&
	    responder->responses_done == responder->responses_added && !responder->owes_resume &&
	    connection_set_final_value(peer->connection,
	                               (uint64_t)responder->pending_answer.to << NUMBER_SHIFT |
	                                       (uint32_t)responder->pending_answer.attempt << ATTEMPT_SHIFT |
	                                       responder->pending_answer.sequence))
		list_remove(&pair->in_schedule);
}

void ack_send_delayed(void)
{
	struct queue_pair *pair = adapter.delayed_ack_pair;
	if (!pair)
		return;
	pair->responder.prompt_answers = 0;
	adapter.delayed_ack_pair = NULL;
	queue_pair_schedule(pair);
}

void ack_piggyback(const struct queue_pair *pair, struct packet *packet)
{
	const struct responder *responder = &pair->responder;
	if (responder->pending_answer.type == PACKET_ACK && responder->peer == pair->peer &&
	    responder->responses_done == responder->responses_added) {
		packet->flags |= PACKET_CARRIES_ACK;
		packet->acknowledged = responder->pending_answer.sequence;
	}
}

void ack_piggyback_sent(struct queue_pair *pair, const struct packet *packet)
{
	if (packet->flags & PACKET_CARRIES_ACK)
		pair->responder.pending_answer.type = 0;
	if (adapter.delayed_ack_pair != pair)
		return;
	adapter.delayed_ack_pair = NULL;
	if (pair->responder.prompt_answers < PROMPT_ANSWERS_NEEDED)
		pair->responder.prompt_answers++;
}

void ack_take_piggybacked(struct queue_pair *pair, uint32_t sequence)
{
	requester_take_answer(pair, &(struct packet){ .type = PACKET_ACK, .sequence = sequence }, NULL, 0);
}

/* A stale word is harmless: it names a sequence that is no longer in flight, or an attempt from before a reset. */
void ack_take_final_value(struct peer *peer, uint64_t word)
{
	struct queue_pair *pair = queue_pair_find((uint32_t)(word >> NUMBER_SHIFT));
	if (pair && pair->peer == peer && can_receive(pair) &&
	    pair->requester.attempt == (uint8_t)(word >> ATTEMPT_SHIFT))
		ack_take_piggybacked(pair, (uint32_t)word);
}
