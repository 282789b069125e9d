/* Which events an attached member has: the ring's, with the kernel's where it has any say. */
#include "core/plain/session/session.h"
#include "core/plain/wait/event_set.h"

/* Whether a shadowed member has an edge to report. TCP has one for each arrival of bytes; the kernel gives the member
 * all other edges itself. */
static bool take_edge(struct interest *interest, const struct session *session)
{
	const struct plain_ring *in = &session->rings.in;
	bool has_grown = plain_ring_has_grown(in, &interest->seen_to);
	bool has_edge = (interest->wanted.events & EVENTS_IN) &&
	                (interest->was_changed ? plain_ring_has_record(in) : has_grown);
	interest->was_changed = false;
	return has_edge || interest->has_kernel_events;
}

/* A member that has events is asked again at the next wait, unless it is edge-triggered. */
static uint32_t note_answer(struct interest *interest, uint32_t events)
{
	interest->has_kernel_events = events && !interest->is_shadowed;
	interest->was_changed = false;
	return events & ~(uint32_t)POLLNVAL;
}

static OUT_OF_LINE uint32_t take_ending_events(struct interest *interest, struct session *session)
{
	if (session->has_left && !interest->is_shadowed && !interest->has_kernel_events && !interest->was_changed &&
	    interest->knows_of_leaving)
		return 0;
	interest->knows_of_leaving = true;
	return note_answer(interest, session_ending_events(session, interest->fd, interest->wanted.events));
}

uint32_t interest_take_events(struct interest *interest)
{
	struct session *session = interest->session;
	uint32_t wanted = interest->wanted.events;
	if (!interest->is_present || interest->is_disarmed || interest->fd < 0)
		return 0;
	if (interest->is_shadowed && !take_edge(interest, session))
		return 0;
	struct readiness ready = session_readiness(session, wanted);
	if (unlikely(session_is_ending(session)))
		return take_ending_events(interest, session);
	if (likely(!interest->has_kernel_events &&
	           !(ready.ask_kernel && (interest->is_shadowed || interest->was_changed)))) {
		interest->was_changed = false;
		return ready.events;
	}
	uint32_t events = sys_poll_now(interest->fd,
	                               (wanted & EVENTS_ALL & ~(uint32_t)(EVENTS_IN | EVENTS_OUT)) | ready.ask_kernel);
	if (unlikely(events & (EVENTS_OF_RESET | POLLRDHUP)))
		return take_ending_events(interest, session);
	return ready.events | note_answer(interest, events);
}

void interest_ask_for_doorbell(struct interest *interest)
{
	if (interest->is_present && !interest->is_disarmed && (interest->wanted.events & EVENTS_IN) &&
	    !interest->session->needs_sync)
		session_ask_for_doorbell(interest->session);
}
