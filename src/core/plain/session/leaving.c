/* Ending a session, because this end leaves, the peer leaves, or the peer dies. session_sync is the heart of it. */
#include "base/log.h"
#include "core/plain/reasons.h"
#include "core/plain/session/pace.h"
#include "core/plain/table/holders.h"
#include "core/plain/tcp.h"
#include "core/plain/totals.h"
#include "setup/peer_socket.h"

/* Brings this process's calls into line with a session that some holder has left. */
static void follow(struct session *session)
{
	struct tcp_end *end = session->end;
	session->needs_sync = true; /* stored before is_fast; paired with note_if_fast in opening.c */
	session->is_fast = false;
	end->sending = ROUTE_TCP;
	if (session->is_over || session->shared->input_is_done)
		end->receiving = ROUTE_TCP;
	if (atomic_exchange(&session->has_left, true))
		return;
	session_hang_up(session);
	end_note_leaving(end, FALLBACK_UNKNOWN);
}

/* Each end tells the other why it leaves, so that a peer's ordinary close does not show as a fallback. */
static void exchange_reasons(struct session *session)
{
	struct tcp_end *end = session->end;
	const unsigned peers = plain_ring_leaving_reason(&session->rings.in);
	if (peers == FALLBACK_CLOSING || peers == DISABLED_SHUT_DOWN) {
		end_note_leaving(end, FALLBACK_CLOSING);
	} else if (plain_rings_peer_has_died(&session->rings)) {
		end_note_leaving(end, FALLBACK_PEER_DIED);
	} else if (plain_rings_are_ending(&session->rings) && !end->fallback_reason) {
		end->peers_reason =
			peers < RECORDED_REASONS && peers != FALLBACK_PEER_LEFT ? (uint8_t)peers : FALLBACK_NONE;
		end_note_fallback(end, FALLBACK_PEER_LEFT);
	}
	plain_ring_set_leaving_reason(&session->rings.out, end->fallback_reason);
}

void session_reset(struct session_access *access, enum fallback_reason why)
{
	struct session_shared *shared = access->shared;
	struct tcp_end *end = access->session->end;
	char peer[ADDRESS_TEXT_MAX];
	log_line(LOG_ERROR, "resetting the connection to %s, since %s", address_text(&end->peer.any, peer),
	         why == DISABLED_BYPASSED ? "bytes were written round the C library while it was on shared memory"
	                                  : "bytes in its shared memory cannot be delivered");
	end_set_disabled(end, why);
	end_note_fallback(end, why);
	plain_ring_close(&access->session->rings.in);
	plain_ring_close(&access->session->rings.out);
	session_show_linger(access); /* or the peer would hide this reset */
	tcp_reset(access->fd);
	shared->emulates_fin = false;
	end->hides_reset = shared->hides_reset = false;
	shared->tcp_passed = shared->ring_passed;
	shared->has_replayed = true;
	shared->is_dead = true;
	shared->input_is_done = true;
	access->in_kernel = access->in_ring = 0;
}

/* The descriptor was closed where we could not see. The peer can still read our ring, and another holder can replay it.
 */
static void lose_socket(struct session *session)
{
	plain_ring_close(&session->rings.in);
	plain_ring_close(&session->rings.out);
	session->is_over = true;
	follow(session);
}

static bool needs_nothing_more(const struct session *session)
{
	const struct session_shared *shared = session->shared;
	return shared->input_is_done && !shared->emulates_fin &&
	       (shared->is_dead || !session_may_get_false_reset(session));
}

/* For an `fd` that is no longer the socket: whether it was closed without our seeing it. Otherwise another thread has
 * closed it during this call, and has dealt with the session. */
static bool was_closed_unseen(const struct session *session, int fd)
{
	const struct tcp_end *end = session->end;
	return fd == session->fd || (fd >= 0 && (fd == end->blocked_fd || tracked_peek(fd) == &end->tracked));
}

/* Checks that access->fd is still the socket. Prefers the session's own descriptor, since any other can be closed and
 * used again while we hold the lock. */
static bool find_socket(struct session_access *access)
{
	struct session *session = access->session;
	if (socket_cookie(access->fd) != session->end->cookie) {
		if (was_closed_unseen(session, access->fd) && !process_is_vfork_child())
			lose_socket(session);
		access->fd = -1;
	} else if (access->fd != session->fd && socket_cookie(session->fd) == session->end->cookie) {
		access->fd = session->fd;
	}
	return access->fd >= 0;
}

bool session_sync(struct session_access *access)
{
	struct session *session = access->session;
	struct session_shared *shared = access->shared;
	if (session->is_over || !find_socket(access))
		return false;
	if (!shared->has_replayed) {
		exchange_reasons(session);
		session_replay(access);
	}
	if (session_update_input(access) || shared->is_dead)
		session_classify_reset(access);
	session_adjust_linger(access);
	session->end->was_refilled |= shared->was_refilled;
	if (*end_error(session->end)) /* another holder may have stored this error */
		errors_kept++;
	session->is_over = needs_nothing_more(session);
	follow(session);
	return !session->is_over;
}

/* In a critical section. */
static void finish(struct session *session)
{
	struct tcp_end *end = session->end;
	if (atomic_exchange(&session->is_finished, true))
		return;
	if (session_peer_is_of_another_version(session))
		end_note_fallback(end, FALLBACK_VERSION);
	else if (!end->fallback_reason)
		end_note_fallback(end, FALLBACK_UNKNOWN);
	else /* a vfork child may have recorded the reason */
		reasons_update_stats(end, end->fallback_reason);
	totals_update(end);
	pace_end_session(session);
	end->sending = end->receiving = ROUTE_TCP;
	end->session = NULL;
	interests_detach_finished(end);
	end->has_shm_state = false;
	supervision_end(session);
	session_retire_channel(session);
	session_release(session);
}

void session_finish_if_over(struct session *session)
{
	struct section section;
	if (!session->is_over || session->is_finished || process_is_vfork_child())
		return;
	section_enter(&section);
	finish(session);
	section_leave(&section);
}

void session_leave(struct session *session, int fd)
{
	struct session_access access;
	session_lock(&access, session, fd);
	session_sync(&access);
	session_unlock(&access);
	session_finish_if_over(session);
}

void session_finish_without_lock(struct session *session)
{
	const struct session_shared *shared = session->shared;
	/* is_dead is read last, since a refill or a reset sets it before input_is_done. A dead socket may have state
	 * that only session_sync can pass on to this process's end. */
	if (shared->input_is_done && !shared->hides_linger && !session_may_get_false_reset(session) && !shared->is_dead)
		session_try_marking_over(session);
	session_finish_if_over(session);
}

bool session_await_replay(struct session_access *access, bool (*is_awaited)(const struct session_access *access))
{
	uint64_t deadline = deadline_after(COPIES_TIMEOUT);
	for (unsigned round = 0; session_sync(access) && is_awaited(access); round++) {
		if (clock_now() >= deadline)
			return false;
		spin_back_off(round * 16);
	}
	return true;
}

static bool is_owed_copies(const struct session_access *access)
{
	return session_is_owed_copies(access->shared);
}

/* Copies that arrive at a closed socket draw a reset, which would discard our own bytes that are still in its queue. */
static void await_copies(struct session_access *access, bool is_final)
{
	if (!session_await_replay(access, is_owed_copies) && is_final && !access->shared->is_handed_over &&
	    !holders_include_others(&access->session->end->tracked)) {
		tcp_refuse_input(access->fd);
		session_sync(access);
	}
}

void session_prepare_for_close(struct session *session, bool is_final)
{
	struct session_access access;
	end_note_leaving(session->end, is_final ? FALLBACK_CLOSING : FALLBACK_FORKING);
	session_lock(&access, session, SESSIONS_FD);
	await_copies(&access, is_final);
	session_unlock(&access);
	session_finish_if_over(session);
}

void session_drop(struct session *session)
{
	struct session_access access;
	session_lock(&access, session, SESSIONS_FD);
	session->is_over = true;
	session_unlock(&access);
	finish(session);
}

void session_change_descriptor(struct session *session, int fd)
{
	struct session_access access;
	session->is_withdrawn = true;
	end_note_leaving(session->end, FALLBACK_DUPLICATE);
	session_lock(&access, session, SESSIONS_FD);
	session_sync(&access); /* leaves, since the service thread watches the old number */
	session->fd = fd;
	session_unlock(&access);
	supervision_end(session);
	session_finish_if_over(session);
}
