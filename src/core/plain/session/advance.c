/* Chooses the step towards the ring that a send or receive takes: timing the connection's calls, the handshake with the
 * peer, consenting or opening. */
#include "core/plain/process/sandbox.h"
#include "core/plain/reasons.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/lifetime.h"
#include "core/plain/totals.h"

/* Of the totals, for a connection that will never move. */
enum { CALLS_BETWEEN_UPDATES = 4096 };

/* Many times what the service thread takes to start or wake, if it finds a processor. */
#define SERVICE_THREAD_TIMEOUT MILLISECOND

/* For a session that is ending. In other states the call itself runs session_sync. */
static bool needs_sync_before_call(const struct session *session, bool is_sending)
{
	/* This is how a drained session learns that the peer has left. */
	if (session_is_drained(session))
		return session->is_over || !session_may_get_false_reset(session);
	/* A raw system call may have read the bytes that the zero linger was for. A kill would then discard this send.
	 */
	return is_sending && session->has_left && session->shared->hides_linger;
}

static void advance_session(struct session *session, int fd, bool is_sending)
{
	struct section section;
	if (session_is_ending(session)) {
		if (needs_sync_before_call(session, is_sending))
			session_leave(session, fd);
	} else if (!plain_halts && session_can_advance(session, is_sending)) {
		section_enter(&section);
		session_advance(session);
		section_leave(&section);
	}
}

/* Without this wait, a connection would take an unpredictable number of calls more to reach the ring. */
static void await_death_mark(const struct session *session)
{
	uint64_t deadline = deadline_after(SERVICE_THREAD_TIMEOUT);
	for (unsigned round = 0; !session->has_death_mark && !session_is_ending(session) && clock_now() < deadline;
	     round++)
		spin_back_off(round * 16);
}

static void try_handshake(struct tcp_end *end, int fd, bool is_sending)
{
	struct section section;
	section_enter(&section);
	end->has_shm_state = true;
	if (!end->session && !end->tracked.disabled && !plain_halts && tracked_peek(fd) == &end->tracked)
		handshake_step(end, fd, is_sending, &section.deferral);
	end->has_shm_state = end->session || end->discovery.fd >= 0;
	section_leave(&section);
	struct session *session = session_hold(end);
	if (session) {
		await_death_mark(session);
		advance_session(session, fd, is_sending);
	}
	session_release(session);
}

/* For an end that has no session. */
static void advance_alone(struct tcp_end *end, int fd, bool is_sending)
{
	bool is_timed = end->pace.timed_from, is_busy = pace_is_busy(&end->pace);
	bool wants_stats_slot = (is_timed || is_busy) && !stats_slot_is_open(&end->stats_slot);
	bool wants_handshake = is_busy && !end->tracked.disabled && !plain_halts;
	if (is_busy && end->tracked.disabled)
		end->pace.countdown = CALLS_BETWEEN_UPDATES;
	if (end->stats_slot.entry)
		totals_update(end);
	if (!(wants_stats_slot || wants_handshake))
		return;
	if (!sandbox_allows_sessions()) {
		end_disable(end, fd, DISABLED_SECCOMP);
		return;
	}
	if (process_is_vfork_child())
		return;
	if (wants_stats_slot)
		reasons_open_stats_slot(end, fd);
	if (wants_handshake)
		try_handshake(end, fd, is_sending);
}

void end_advance_slowly(struct tcp_end *end, int fd, bool is_sending)
{
	struct session *session = session_hold(end);
	if (session)
		advance_session(session, fd, is_sending);
	else if (end->pace.countdown <= 0)
		advance_alone(end, fd, is_sending);
	session_release(session);
}
