/* The two steps by which a direction moves from TCP to its ring: the reader's consent, and the sender's opening. Each
 * compares our count of bytes with the kernel's, which shows whether the program also goes round libc. */
#include "core/plain/session/pace.h"
#include "core/plain/tcp.h"

enum { OPENING_TRIES = 256, SENDS_BEFORE_WAITING = 4, CALLS_BEFORE_LOOKING = 16 };

static uint64_t count_sent(const struct tcp_end *end)
{
	return end->tcp_sent + end->sent_elsewhere;
}

/* Both steps wait for our death mark, since a peer that uses a ring no longer asks the socket whether we live. */
static bool may_consent(const struct session *session)
{
	return !session->has_consented && session->has_death_mark && session->end->readers == 0 &&
	       !interests_block_consent(session->end);
}

static bool may_open(const struct session *session)
{
	return !session->is_open && session->has_death_mark && session->end->senders == 0 &&
	       (plain_ring_state(&session->rings.out) & RING_CONSENTS);
}

static bool has_reader_caught_up(const struct session *session)
{
	const struct tcp_end *end = session->end;
	return end->others_may_have_sent || plain_ring_tcp_backlog(&session->rings.out, count_sent(end)) == 0;
}

static void note_if_fast(struct session *session)
{
	if (session->is_fast || !session->is_open || !session->has_consented ||
	    plain_ring_state(&session->rings.in) != RING_LIVE)
		return;
	/* Paired with `follow` in leaving.c: either that thread clears is_fast after our store, or we see its
	 * needs_sync. */
	session->is_fast = true;
	if (session->needs_sync)
		session->is_fast = false;
}

/* A member that is in use is armed again within a few calls. Each look that finds one still armed makes the next twice
 * as rare. */
static void look_for_fired_members(struct session *session)
{
	struct section section;
	uint32_t calls = ++session->calls_blocked;
	if (calls < CALLS_BEFORE_LOOKING || (calls & (calls - 1)))
		return;
	section_enter(&section);
	if (!session_is_ending(session))
		interests_attach_fired(session->end, session);
	section_leave(&section);
}

bool session_can_advance(struct session *session, bool is_sending)
{
	note_if_fast(session);
	if (!session->has_consented && interests_block_consent(session->end))
		look_for_fired_members(session);
	if (may_consent(session))
		return true;
	if (!may_open(session))
		return false;
	if (has_reader_caught_up(session))
		return true;
	/* A steady stream keeps its reader behind, so the sender waits for it. Each wait that fails makes the next
	 * twice as rare. */
	uint32_t sends = is_sending ? ++session->sends_behind : 0;
	return sends >= SENDS_BEFORE_WAITING && (sends & (sends - 1)) == 0 &&
	       pace_await_reader(session, count_sent(session->end));
}

/* consent and open_ring each return a reason to disable the socket, or FALLBACK_NONE if the step was taken or can be
 * tried again. */

static enum fallback_reason consent(struct session_access *access)
{
	struct session *session = access->session;
	struct tcp_end *end = session->end;
	struct tcp_input input;
	if (end->readers || tcp_read_input(access->fd, &input) != 0 || !input.is_established)
		return FALLBACK_NONE;
	uint64_t taken = input.arrived - input.queued, seen = end->tcp_received + end->copies_dropped;
	if (atomic_exchange(&end->others_may_have_read, false))
		end->read_elsewhere = taken - seen;
	if (taken != seen + end->read_elsewhere)
		return DISABLED_BYPASSED;
	access->shared->has_consented = true;
	session->has_consented = true;
	plain_ring_consent(&session->rings.in, taken);
	return FALLBACK_NONE;
}

/* If we die with our ring open, the peer must tell whether we had read everything, for that decides between an end and
 * a reset. From consent on, every read keeps the count itself. */
static void publish_tcp_read(struct session_access *access)
{
	struct tcp_input input;
	if (!access->shared->has_consented && tcp_read_input(access->fd, &input) == 0 && input.is_established)
		plain_ring_publish_tcp_read(&access->session->rings.in, input.arrived - input.queued);
}

void session_note_kernel_read(struct session *session)
{
	struct session_access access;
	if (session->has_consented || session->has_left)
		return;
	session_lock(&access, session, SESSIONS_FD);
	if (access.shared->is_open)
		publish_tcp_read(&access);
	session_unlock(&access);
}

/* Retries, since a reader that is inside a non-blocking TCP read prevents the opening only for a moment. */
static bool try_to_open(struct plain_ring *out, uint64_t sent)
{
	for (int try = 0; try < OPENING_TRIES; try++, cpu_relax())
		if (plain_ring_open(out, sent))
			return true;
	return false;
}

static enum fallback_reason open_ring(struct session_access *access)
{
	struct session *session = access->session;
	struct plain_ring *out = &session->rings.out;
	struct tcp_end *end = session->end;
	struct tcp_output output;
	if (end->senders || tcp_read_output(access->fd, end->was_accepted, &output) != 0 || !output.is_established)
		return FALLBACK_NONE;
	if (atomic_exchange(&end->others_may_have_sent, false))
		end->sent_elsewhere = output.sent - end->tcp_sent;
	if (output.sent != count_sent(end))
		return DISABLED_BYPASSED;
	if (plain_ring_tcp_backlog(out, output.sent) != 0)
		return FALLBACK_NONE;
	if (!tcp_could_queue(access->fd, session->channel, PLAIN_RING_SIZE, output.segment_size))
		return DISABLED_SMALL_BUFFERS;
	publish_tcp_read(access);
	/* Stored before the ring opens, so that another holder finds both fields if we die. */
	access->shared->tcp_bytes_before = output.sent;
	access->shared->is_open = true;
	session->is_open = session_hide_linger(access) && try_to_open(out, output.sent);
	access->shared->is_open = session->is_open;
	if (session->is_open)
		end_note_fallback(end, FALLBACK_NONE);
	else
		session_show_linger(access);
	return FALLBACK_NONE;
}

static enum fallback_reason take_step(struct session *session,
                                      enum fallback_reason (*step)(struct session_access *access),
                                      _Atomic uint8_t *route, const atomic_bool *is_taken)
{
	struct session_access access;
	enum fallback_reason why = FALLBACK_NONE;
	session_lock(&access, session, SESSIONS_FD);
	if (!session_is_ending(session)) {
		*route = ROUTE_CHANGING;
		why = step(&access);
		*route = *is_taken ? ROUTE_SESSION : ROUTE_TCP;
	}
	session_unlock(&access);
	return why;
}

void session_advance(struct session *session)
{
	struct tcp_end *end = session->end;
	enum fallback_reason why = FALLBACK_NONE;
	if (session_is_ending(session))
		return;
	int error = may_consent(session) ? interests_attach(end, session) : -EAGAIN;
	if (error && error != -EAGAIN)
		why = DISABLED_EPOLL;
	else if (!error && supervision_watch_input(session) == 0)
		why = take_step(session, consent, &end->receiving, &session->has_consented);
	if (!why && may_open(session) && has_reader_caught_up(session))
		why = take_step(session, open_ring, &end->sending, &session->is_open);
	note_if_fast(session);
	if (why) {
		end_set_disabled(end, why);
		session_leave(session, SESSIONS_FD);
	}
}
