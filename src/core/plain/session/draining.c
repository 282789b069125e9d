/* Reading what is left in the incoming ring after leaving, while its sender may replay the same bytes over TCP at any
 * moment, or never.
 *
 * Bytes that are read from the ring after the sender has claimed it for the replay will also arrive by TCP. Those
 * duplicates are *owed copies*, and are dropped as they arrive. So the stream is always the kernel's queue, less the
 * owed copies, and then the ring. */
#include "core/plain/session/session.h"
#include "core/plain/tcp.h"

enum { PIECES = 64 };

/* Drops the owed copies that have arrived, and returns how many bytes that was. */
static size_t drop_copies(struct session_access *access, const struct tcp_input *input)
{
	struct session_shared *shared = access->shared;
	size_t count = min_size(shared->ring_passed - shared->tcp_passed, input->queued);
	size_t dropped = count ? tcp_drop_input(access->fd, count) : 0;
	shared->tcp_passed += dropped;
	access->session->end->copies_dropped += dropped;
	return dropped;
}

/* Skips ring bytes whose replay has arrived: they are the kernel's to deliver, whoever reads them there. The count is
 * the kernel's own, so that it also covers readers that we cannot see. */
static int skip_arrived(struct session_access *access, const struct tcp_input *input)
{
	struct session_shared *shared = access->shared;
	struct plain_ring *in = &access->session->rings.in;
	uint64_t before = plain_ring_tcp_bytes_before(in);
	uint64_t arrived = input->arrived - min_size(before, input->arrived);
	if (arrived > shared->ring_passed) {
		struct iov_cursor nowhere =
			iov_of_buffer(in->ring.data, min_size(arrived - shared->ring_passed, PLAIN_RING_SIZE));
		ssize_t skipped = plain_ring_read(in, &nowhere, MSG_TRUNC, access->ring_state);
		if (skipped < 0)
			return (int)skipped;
		shared->ring_passed += (size_t)skipped;
	}
	if (arrived >= shared->ring_passed)
		shared->tcp_passed = shared->ring_passed;
	return 0;
}

static bool copies_can_come(const struct session_access *access, const struct tcp_input *input)
{
	return !input->has_ended && !access->shared->refuses_copies;
}

/* Only a broken peer opens a ring without consent, or takes a claim back. Reads and waits would then disagree for ever.
 */
static bool is_impossible(const struct session_access *access)
{
	return ((access->ring_state & RING_OPEN) && !access->shared->has_consented) ||
	       (!(access->ring_state & RING_CLAIMED) && session_is_owed_copies(access->shared));
}

/* Returns a reason to reset the connection, or FALLBACK_NONE. */
static enum fallback_reason follow_replay(struct session_access *access, struct tcp_input *input)
{
	/* The ring's state is read after the kernel's counts, since a sender claims the ring before it sends anything
	 * more over TCP. */
	access->ring_state = plain_ring_state(&access->session->rings.in);
	if (is_impossible(access))
		return DISABLED_DAMAGED;
	if (!(access->ring_state & RING_CLAIMED))
		return (access->ring_state & (RING_OPEN | RING_KEPT)) == RING_OPEN && input->queued ? DISABLED_BYPASSED
		                                                                                    : FALLBACK_NONE;
	/* Dropping opens the window, so more may have come. */
	while (drop_copies(access, input) > 0)
		tcp_read_input(access->fd, input);
	/* A dead socket's count is final, and is lost if a refill fails. */
	if (!access->shared->is_dead && skip_arrived(access, input) != 0)
		return DISABLED_DAMAGED;
	if (!copies_can_come(access, input))
		access->shared->tcp_passed = access->shared->ring_passed;
	access->in_kernel = input->queued;
	return FALLBACK_NONE;
}

bool session_update_input(struct session_access *access)
{
	struct session_shared *shared = access->shared;
	struct tcp_input input;
	access->in_kernel = access->in_ring = 0;
	tcp_read_input(access->fd, &input);
	if (shared->input_is_done) {
		access->in_kernel = input.queued;
		return input.is_dead;
	}
	enum fallback_reason why = follow_replay(access, &input);
	size_t unread = why ? 0 : plain_ring_unread(&access->session->rings.in);
	if (!why && !unread && plain_ring_has_record(&access->session->rings.in))
		why = DISABLED_DAMAGED;
	if (why) {
		session_reset(access, why);
		return true;
	}
	/* Reading a claimed ring leaves copies in the socket, which a reader that bypasses the library would take for
	 * new bytes. */
	bool must_wait =
		shared->is_handed_over && (access->ring_state & RING_CLAIMED) && copies_can_come(access, &input);
	access->in_ring = must_wait ? 0 : unread;
	shared->input_is_done = unread == 0 && !session_is_owed_copies(shared);
	return input.is_dead;
}

static size_t read_kernel(struct session_access *access, struct iov_cursor *to, int flags)
{
	struct iovec pieces[PIECES];
	size_t bytes = min_size(to->left, access->in_kernel);
	struct msghdr part = { .msg_iov = pieces, .msg_iovlen = iov_describe(to, pieces, PIECES, &bytes) };
	ssize_t count = sys_size(SYS_recvmsg, access->fd, &part, (flags & (MSG_PEEK | MSG_TRUNC)) | MSG_DONTWAIT);
	if (count == -ECONNRESET) /* a reader that bypasses us has taken the bytes, and we took the error */
		end_keep_error(access->session->end, (int)count);
	if (count <= 0)
		return 0;
	iov_skip(to, (size_t)count);
	if (!(flags & MSG_PEEK))
		access->session->end->tcp_received += (size_t)count;
	return (size_t)count;
}

/* Gives 0 if the sender has claimed the ring since we looked. */
static size_t read_ring(struct session_access *access, struct iov_cursor *to, int flags)
{
	ssize_t count = plain_ring_read(&access->session->rings.in, to, flags, access->ring_state);
	if (count <= 0)
		return 0;
	if (!(flags & MSG_PEEK)) {
		access->session->end->ring_received += (size_t)count;
		if (access->ring_state & RING_CLAIMED) {
			access->shared->ring_passed += (size_t)count;
			access->shared->has_had_owed_copies = true;
		}
	}
	return (size_t)count;
}

static size_t peek(struct session_access *access, struct iov_cursor *to, int flags)
{
	size_t count = access->in_kernel ? read_kernel(access, to, flags) : 0;
	return count == access->in_kernel && access->in_ring && to->left ? count + read_ring(access, to, flags) : count;
}

static bool is_replay_coming(const struct session_access *access)
{
	return (access->ring_state & RING_CLAIMED) && access->in_ring > 0 && access->in_kernel == 0 &&
	       !access->shared->is_dead && !access->shared->refuses_copies;
}

/* If this process were killed with copies owed, they would reset the connection. A sender that is running needs only
 * microseconds to replay, so the ring is read only once it has failed to. */
static void prefer_replay(struct session_access *access)
{
	if (!access->shared->replay_has_stalled && is_replay_coming(access))
		access->shared->replay_has_stalled = !session_await_replay(access, is_replay_coming);
}

size_t session_drain(struct session_access *access, struct iov_cursor *to, int flags)
{
	size_t total = 0, count;
	if (flags & MSG_PEEK)
		return peek(access, to, flags);
	do {
		prefer_replay(access);
		count = access->in_kernel ? read_kernel(access, to, flags)
		        : access->in_ring ? read_ring(access, to, flags)
		                          : 0;
		total += count;
	} while (session_sync(access) && count > 0 && to->left > 0 && !access->shared->input_is_done);
	return total;
}
