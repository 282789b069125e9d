/* A program that answers each message at once lets the ack ride on its answer, which halves the cache lines that a
 * round trip moves. The ack is held only until the program's next poll, or until the idle timer finds that it has
 * stopped. Meanwhile it is also the connection's last word, so the sender still gets it if this process is killed. */
#include "core/adapter/queue_pair.h"

enum { HABIT = 8, ATTEMPT_SHIFT = 24, NUMBER_SHIFT = 32 };

void ack_hold_if_answer_is_likely(void)
{
	struct queue_pair *pair = container_of(adapter.busy.next, struct queue_pair, in_turn);
	if (list_empty(&adapter.busy) || pair->responder.verdict.type != PACKET_ACK || adapter.armed_queues > 0 ||
	    !service_timer_is_running(&adapter.idle_timer))
		return;
	const struct responder *responder = &pair->responder;
	struct peer *peer = responder->peer;
	adapter.ack_holder = pair;
	if (responder->prompt_answers == HABIT && peer == pair->peer && peer->connection &&
	    list_empty(&peer->backlog) && pair->requester.next == pair->requester.posted &&
	    responder->responses_done == responder->responses_added && !responder->owes_resume &&
	    connection_set_last_word(peer->connection, (uint64_t)responder->verdict.to << NUMBER_SHIFT |
	                                                       (uint32_t)responder->verdict.attempt << ATTEMPT_SHIFT |
	                                                       responder->verdict.sequence))
		list_remove(&pair->in_turn);
}

void ack_let_go(void)
{
	struct queue_pair *pair = adapter.ack_holder;
	if (!pair)
		return;
	pair->responder.prompt_answers = 0;
	adapter.ack_holder = NULL;
	queue_pair_wants_turn(pair);
}

void ack_offer_ride(const struct queue_pair *pair, struct packet *packet)
{
	const struct responder *responder = &pair->responder;
	if (responder->verdict.type == PACKET_ACK && responder->peer == pair->peer &&
	    responder->responses_done == responder->responses_added) {
		packet->flags |= PACKET_CARRIES_ACK;
		packet->acknowledged = responder->verdict.sequence;
	}
}

void ack_has_ridden(struct queue_pair *pair, const struct packet *packet)
{
	if (packet->flags & PACKET_CARRIES_ACK)
		pair->responder.verdict.type = 0;
	if (adapter.ack_holder != pair)
		return;
	adapter.ack_holder = NULL;
	if (pair->responder.prompt_answers < HABIT)
		pair->responder.prompt_answers++;
}

void ack_take_ridden(struct queue_pair *pair, uint32_t sequence)
{
	requester_take_answer(pair, &(struct packet){ .type = PACKET_ACK, .sequence = sequence }, NULL, 0);
}

/* An old one names a sequence that is no longer in flight, or an attempt from before a reset. */
void ack_take_last_word(struct peer *peer, uint64_t word)
{
	struct queue_pair *pair = queue_pair_find((uint32_t)(word >> NUMBER_SHIFT));
	if (pair && pair->peer == peer && can_receive(pair) &&
	    pair->requester.attempt == (uint8_t)(word >> ATTEMPT_SHIFT))
		ack_take_ridden(pair, (uint32_t)word);
}
