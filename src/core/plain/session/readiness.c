/* The poll events of a socket that has a session. */
#include "core/plain/session/session.h"

/* An open ring is always writable, like the idle socket behind it: a write that does not fit goes on over TCP. */
ALWAYS_INLINE struct readiness session_readiness(const struct session *session, uint32_t wanted)
{
	const struct plain_ring *in = &session->rings.in;
	struct readiness ready = { 0 };
	if ((wanted & EVENTS_IN) && plain_ring_has_record(in))
		ready.events = wanted & EVENTS_IN;
	else if (unlikely(!(plain_ring_state(in) & RING_OPEN)))
		ready.ask_kernel = wanted & EVENTS_IN;
	if (likely(session->is_open))
		ready.events |= wanted & EVENTS_OUT;
	else
		ready.ask_kernel |= wanted & EVENTS_OUT;
	return ready;
}

static uint32_t events_after_leaving(struct session_access *access, uint32_t wanted)
{
	const struct session_shared *shared = access->shared;
	bool is_ongoing = session_sync(access);
	uint32_t events = sys_poll_now(access->fd, wanted | POLLRDHUP);
	if (is_ongoing && (events & EVENTS_OF_RESET) && !shared->is_dead) { /* the reset has only just come */
		is_ongoing = session_sync(access);
		events = sys_poll_now(access->fd, wanted | POLLRDHUP);
	}
	if (!is_ongoing)
		return events;
	if (shared->emulates_fin)
		return EVENTS_IN | EVENTS_OUT | POLLRDHUP;
	if (shared->hides_reset)
		events &= ~(uint32_t)POLLERR;
	if (shared->input_is_done || (events & POLLRDHUP))
		return events;
	size_t readable = access->in_kernel + access->in_ring;
	bool is_readable = readable > 0 && readable >= (size_t)socket_int_option(access->fd, SOL_SOCKET, SO_RCVLOWAT);
	return is_readable ? events | EVENTS_IN : events & ~(uint32_t)EVENTS_IN;
}

uint32_t session_ending_events(struct session *session, int fd, uint32_t wanted)
{
	struct session_access access;
	session_lock(&access, session, fd);
	uint32_t events = events_after_leaving(&access, wanted & EVENTS_ALL);
	session_unlock(&access);
	return events & (wanted | POLLERR | POLLHUP | POLLNVAL);
}
