/* Which events an attached member has: the ring's, with the kernel's where it has any say. */
#include "core/plain/session/session.h"
#include "core/plain/wait/event_set.h"

/* TCP has an edge for each arrival, and for room after a writer has found none. */
static bool take_edge(struct interest *interest, struct session *session, bool *is_for_room)
{
	struct recallable *in = &session->rings.in;
	uint32_t wanted = interest->wanted.events, times_full = session->times_full;
	bool has_grown = recallable_has_grown(in, &interest->seen_to);
	bool has_edge = (wanted & EVENTS_IN) && (interest->was_changed ? recallable_has_record(in) : has_grown);
	if (interest->times_full_seen != times_full ||
	    (interest->was_changed && session->is_open && !session_has_room(session)))
		interest->awaits_room = wanted & EVENTS_OUT;
	interest->times_full_seen = times_full;
	interest->was_changed = false;
	if (interest->awaits_room && (session_is_troubled(session) || session_has_room(session))) {
		interest->awaits_room = false;
		*is_for_room = true;
		return true;
	}
	return has_edge;
}

uint32_t interest_take_events(struct interest *interest)
{
	struct session *session = interest->session;
	uint32_t wanted = interest->wanted.events;
	bool is_for_room = false;
	if (!interest->is_present || interest->is_spent || interest->fd < 0 ||
	    (interest->is_shadowed && !take_edge(interest, session, &is_for_room)))
		return 0;
	struct readiness ready = session_readiness(session, wanted);
	if (is_for_room && !((ready.events | ready.kernels) & EVENTS_OUT))
		interest->awaits_room = true; /* another writer has taken it */
	bool may_differ = interest->is_shadowed || interest->was_changed || (ready.kernels & POLLHUP);
	interest->was_changed = false;
	if (likely(!interest->has_kernel_news && !(ready.kernels && may_differ)))
		return ready.events;
	uint32_t asked = (wanted & EVENTS_ALL & ~(uint32_t)(EVENTS_IN | EVENTS_OUT)) | ready.kernels;
	uint32_t events = sys_poll_now(interest->fd, asked) & ~(uint32_t)POLLNVAL;
	interest->has_kernel_news = events && !interest->is_shadowed;
	return session_merge_events(session, wanted, ready.events, events);
}

void interest_ask_for_bell(struct interest *interest)
{
	uint32_t wanted = interest->is_present && !interest->is_spent ? interest->wanted.events : 0;
	if (interest->is_shadowed && !interest->awaits_room)
		wanted &= ~(uint32_t)EVENTS_OUT;
	session_ask_for_bell(interest->session, wanted);
}
