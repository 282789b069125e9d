/* A peer that dies while its ring is open resets the connection, because of its zero linger, where TCP would often have
 * sent a FIN. This file hides such a reset, and answers writes and shutdown as a socket does that has had that FIN. */
#include "core/plain/session/session.h"
#include "core/plain/tcp.h"

/* A sender that is running needs microseconds to replay, but on a busy host it must first get a processor. */
#define LAST_REPLAY_TIMEOUT (50 * MILLISECOND)
#define TIME_BETWEEN_FAILED_WAITS (2 * SECOND)

static bool peer_had_read_all(struct session_access *access)
{
	const struct plain_ring *out = &access->session->rings.out;
	struct tcp_output output;
	tcp_read_output(access->fd, access->session->end->was_accepted, &output);
	uint64_t sent = output.sent - access->shared->has_shut_writing;
	if (access->shared->is_open)
		return !plain_ring_has_record(out) && sent == access->shared->tcp_bytes_before;
	return plain_ring_tcp_backlog(out, sent) == 0;
}

/* Whether the peer's library caused the reset, where the peer's program would have left us with a FIN. */
static bool stands_for_fin(struct session_access *access)
{
	const struct plain_ring *in = &access->session->rings.in;
	return plain_ring_writer_refills(in) || (plain_ring_has_zero_linger(in) && peer_had_read_all(access));
}

/* A socket also dies when its own timer runs out, or an administrator ends it. TCP gives those errors too. */
static bool is_of_a_reset(int error)
{
	return error == 0 || error == -ECONNRESET || error == -EPIPE;
}

static void stop_hiding(const struct session_access *access, int error)
{
	struct session *session = access->session;
	end_keep_error(session->end, error);
	session->shared->emulates_fin = false;
	session->shared->hides_reset = false;
	session->end->hides_reset = false;
	tcp_wake_waits(access->fd); /* those that slept on, since the hang-up was hidden */
}

/* A write would succeed in the zeros that replace the rings, and its bytes would vanish. So this takes the writer's
 * place for good, or else leaves the rings to a later call. */
static void discard_rings(struct session *session)
{
	uint32_t nobody = 0;
	/* Paired with stop_writing and try_to_become_writer in sending.c. */
	if (!atomic_compare_exchange_strong(&session->writer, &nobody, UINT32_MAX))
		return;
	plain_rings_discard(&session->rings);
	session->has_discarded_rings = true;
}

void session_classify_reset(struct session_access *access)
{
	struct session *session = access->session;
	struct session_shared *shared = access->shared;
	if (!shared->is_dead) {
		shared->hides_reset = is_of_a_reset(*end_error(session->end)) && stands_for_fin(access);
		shared->emulates_fin = shared->hides_reset && !shared->has_shut_writing;
		shared->is_dead = true;
	}
	if (!shared->hides_reset || shared->was_refilled)
		return;
	session->end->hides_reset = true;
	/* Until the ring is read the error stays in the socket, for nothing else tells a reader that bypasses the
	 * library that bytes are missing. */
	if (shared->input_is_done && !session->has_discarded_rings) {
		/* Discarded rings no longer say that they are closed, and session_sync sets this only afterwards. */
		session->needs_sync = true;
		int error = sys_take_socket_error(access->fd);
		if (!is_of_a_reset(error))
			stop_hiding(access, error);
		discard_rings(session);
	}
}

/* On TCP the peer answers the first write after its FIN with a reset, which the kernel then reports as EPIPE. */
bool session_takes_last_write(struct session *session, int fd)
{
	struct session_access access;
	session_lock(&access, session, fd);
	bool takes = session_sync(&access) && atomic_exchange(&access.shared->emulates_fin, false);
	if (takes) {
		end_keep_error(session->end, -EPIPE);
		tcp_wake_waits(access.fd);
		session_sync(&access);
	}
	session_unlock(&access);
	if (takes)
		interests_wake(session->end);
	session_finish_if_over(session);
	return takes;
}

/* Bytes that only a full window holds back do not count, for TCP would not have delivered them yet either. The sender
 * withdraws its zero linger once it has queued them all. */
static bool replay_is_under_way(const struct session_access *access)
{
	const struct plain_ring *in = &access->session->rings.in;
	return session_is_owed_copies(access->shared) ||
	       (plain_ring_has_record(in) && (access->ring_state & RING_CLAIMED) && !access->shared->is_dead &&
	        (access->in_kernel == 0 || plain_ring_has_zero_linger(in)));
}

static bool shuts_both_ways(const struct session_shared *shared, int how)
{
	return (shared->has_shut_reading || how != SHUT_WR) && (shared->has_shut_writing || how != SHUT_RD);
}

static bool needs_last_replay(struct session *session, int fd, int how)
{
	struct session_access access;
	const struct session_shared *shared = session->shared;
	session_lock(&access, session, fd);
	bool needs = shuts_both_ways(shared, how) && session_sync(&access) && !shared->input_is_done &&
	             !shared->is_dead && !shared->refuses_copies && !(access.ring_state & RING_KEPT) &&
	             (!(access.ring_state & RING_CLAIMED) || replay_is_under_way(&access));
	session_unlock(&access);
	return needs;
}

/* Once the socket is shut both ways, only a refill can put the ring's bytes into it, and that ends the connection. So
 * the sender first gets time to replay them. The lock is free meanwhile, since the sender may be served by our own
 * service thread. A sender that misses its time may be stopped, so this process then does not wait for a while. */
static void await_last_replay(struct session *session, int fd, int how)
{
	static _Atomic uint64_t next_wait_at;
	uint64_t deadline = deadline_after(LAST_REPLAY_TIMEOUT);
	struct timespec left;
	for (uint64_t pause = 20 * MICROSECOND; clock_now() >= next_wait_at && needs_last_replay(session, fd, how);
	     pause = min_size(2 * pause, LAST_REPLAY_TIMEOUT / 4))
		if (clock_now() < deadline)
			sys(SYS_nanosleep, timespec_or_null(pause, &left));
		else
			next_wait_at = deadline_after(TIME_BETWEEN_FAILED_WAITS);
}

/* A socket that is shut both ways answers any bytes with a reset, so none may be replayed to it. Returns true if it was
 * too late to stop the sender's replay, so that a socket filter now strips its bytes. */
static bool prevent_replay(struct session_access *access)
{
	struct plain_ring *in = &access->session->rings.in;
	if (access->session->is_over || access->shared->input_is_done || access->shared->refuses_copies)
		return false;
	if (plain_ring_close(in) && plain_ring_has_record(in))
		plain_ring_keep(in);
	if (session_await_replay(access, replay_is_under_way))
		return false;
	tcp_refuse_input(access->fd);
	return true;
}

static int shut_down(struct session_access *access, int how)
{
	struct session_shared *shared = access->shared;
	bool reads_no_more = shared->has_shut_reading || how != SHUT_WR;
	bool writes_no_more = shared->has_shut_writing || how != SHUT_RD;
	bool has_filter = shuts_both_ways(shared, how) && prevent_replay(access);
	bool is_ongoing = session_sync(access);
	int result = shared->emulates_fin ? -ENOTCONN : sys(SYS_shutdown, access->fd, how);
	if (result == -ENOTCONN && is_ongoing && session_sync(access) && shared->emulates_fin) {
		shared->emulates_fin = !writes_no_more;
		result = 0;
	}
	if (result == 0) {
		shared->has_shut_reading = reads_no_more;
		shared->has_shut_writing = writes_no_more;
	}
	/* Set only now, since until the shutdown a copy that had just passed the filter could still be queued. */
	shared->refuses_copies |= has_filter;
	return result;
}

int session_shut_down(struct session *session, int fd, int how)
{
	struct session_access access;
	end_note_leaving(session->end, FALLBACK_CLOSING);
	await_last_replay(session, fd, how);
	session_lock(&access, session, fd);
	int result = shut_down(&access, how);
	bool was_reset_hidden = access.shared->hides_reset && !access.shared->was_refilled;
	if (was_reset_hidden)
		tcp_wake_waits(access.fd);
	/* A foreign reader that already has the socket was counting on the replay. */
	bool needs_refill = session_sync(&access) && access.shared->is_handed_over && access.in_ring > 0 &&
	                    shuts_both_ways(access.shared, how);
	session_unlock(&access);
	if (was_reset_hidden)
		interests_wake(session->end);
	if (needs_refill)
		end_hand_over(session->end, fd);
	session_finish_if_over(session);
	return result;
}
