/* Giving the socket to a reader that cannot see the ring. A living sender replays the unread bytes as soon as it runs.
 * For a dead one, the socket is refilled with them. */
#include "base/log.h"
#include "base/pages.h"
#include "core/plain/session/session.h"
#include "core/plain/tcp.h"
#include "setup/peer_socket.h"

#define REPLAY_TIMEOUT (2 * MILLISECOND)
#define TIME_BETWEEN_FAILED_WAITS (200 * MILLISECOND)

/* For a refilled socket that has had its FIN: leaves it with the error EPIPE. */
static void draw_reset(int fd)
{
	sys_send(fd, "", 1, 0);
}

static void fail_to_refill(struct session_access *access, int error, bool was_emptied)
{
	char peer[ADDRESS_TEXT_MAX];
	if (was_emptied && access->in_kernel) {
		session_reset(access, DISABLED_DAMAGED);
	} else if (access->in_ring) {
		log_line(LOG_WARN,
		         "%zu bytes from %s can be read only through shunt, since no connection could hold them: %s",
		         access->in_ring, address_text(&access->session->end->peer.any, peer), error_text(error));
		/* The error may have been taken, and the socket would then show a clean end. */
		if (!access->in_kernel)
			tcp_reset(access->fd);
	}
}

/* A refill disconnects the socket, which resets a living peer and discards the bytes that we have yet to send it. The
 * peer is told to hide that reset only if there are none. Otherwise this returns false, and both ends must see it. */
static bool prepare_living_peer(struct session_access *access)
{
	enum { FIN = 1 };
	struct tcp_output output;
	tcp_read_output(access->fd, access->session->end->was_accepted, &output);
	if (output.unsent > FIN)
		return false;
	plain_ring_announce_refill(&access->session->rings.out);
	return true;
}

/* The ring is only peeked at, so that readers under shunt still have it if this fails. */
static void refill(struct session_access *access)
{
	struct session_shared *shared = access->shared;
	struct tcp_end *end = access->session->end;
	size_t size = access->in_kernel + access->in_ring;
	void *bytes = scratch_take(size);
	struct iov_cursor to = iov_of_buffer(bytes, size);
	bool is_whole = bytes && session_drain(access, &to, MSG_PEEK) == size, was_emptied = false;
	bool loses_output = !shared->is_dead && !prepare_living_peer(access);
	bool resets = loses_output || (shared->is_dead && !shared->hides_reset);
	bool owes_error = loses_output || *end_error(end) == (resets ? -ECONNRESET : -EPIPE) ||
	                  (resets && (sys_poll_now(access->fd, 0) & POLLERR));
	if (shared->refuses_copies)
		tcp_admit_input(access->fd);
	int error = is_whole ? tcp_refill(access->fd, &end->peer, bytes, size, resets, &was_emptied) : -ENOMEM;
	scratch_give(bytes);
	shared->is_dead = true;
	if (error) {
		fail_to_refill(access, error, was_emptied);
		return;
	}
	if (shared->has_shut_writing)
		sys(SYS_shutdown, access->fd, SHUT_WR);
	else if (shared->hides_reset && !shared->emulates_fin) /* the program has made the write that draws a reset */
		draw_reset(access->fd);
	if (!owes_error)
		sys_take_socket_error(access->fd);
	*end_error(end) = 0;
	shared->emulates_fin = false;
	shared->was_refilled = true;
	shared->input_is_done = true;
}

/* The new reader may have been told already that bytes are there, so a sender that is running gets a moment to replay
 * them. A sender that misses that moment may be stopped, so after a failed wait this process does not wait again for a
 * while. */
static bool should_await_replay(struct session *session, uint64_t *deadline)
{
	static uint64_t next_wait_at;
	uint64_t now = clock_now();
	if (!*deadline && now >= next_wait_at)
		*deadline = now + REPLAY_TIMEOUT;
	if (*deadline && now >= *deadline)
		next_wait_at = now + TIME_BETWEEN_FAILED_WAITS;
	return now < *deadline && !session->shared->is_dead;
}

bool session_hand_over(struct session *session, int fd, uint64_t *deadline)
{
	struct session_access access;
	struct session_shared *shared = session->shared;
	session_lock(&access, session, fd);
	bool was_handed_over = shared->is_handed_over;
	shared->is_handed_over = true;
	bool is_ongoing = session_sync(&access);
	if (access.fd < 0) /* in a vfork child, the number now refers to something else */
		shared->is_handed_over = was_handed_over;
	bool gets_no_replay = shared->is_dead || shared->refuses_copies || (access.ring_state & RING_KEPT);
	if (is_ongoing && (shared->emulates_fin || (access.in_ring && gets_no_replay))) {
		refill(&access);
		is_ongoing = session_sync(&access);
	}
	bool is_done = !is_ongoing || !session_is_owed_copies(shared);
	if (is_ongoing && deadline && !shared->input_is_done && access.in_kernel == 0 &&
	    should_await_replay(session, deadline))
		is_done = false;
	session_unlock(&access);
	session_finish_if_over(session);
	return is_done;
}

/* The socket is dead, so the bytes in its queue are all that there will be. */
void end_hand_over_error(struct tcp_end *end, int fd)
{
	struct tcp_input input;
	bool was_emptied = false, resets = *end_error(end) == -ECONNRESET && !end->hides_reset;
	if (!(resets || *end_error(end) == -EPIPE) || end->session || !end->peer.any.sa_family ||
	    socket_cookie(fd) != end->cookie || tcp_read_input(fd, &input) != 0 || !input.is_dead ||
	    input.queued > PLAIN_RING_SIZE)
		return;
	void *bytes = scratch_take(input.queued);
	if (bytes && (input.queued == 0 || sys_recv(fd, bytes, input.queued, MSG_PEEK) == (ssize_t)input.queued) &&
	    tcp_refill(fd, &end->peer, bytes, input.queued, resets, &was_emptied) == 0) {
		*end_error(end) = 0;
		if (!resets)
			draw_reset(fd);
	}
	end->was_refilled |= was_emptied;
	scratch_give(bytes);
}
