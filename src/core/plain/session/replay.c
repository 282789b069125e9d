/* Sending a closed ring's unread bytes over TCP. They have to fit at once, because exit cannot wait for the reader. */
#include <netinet/tcp.h>

#include "core/plain/session/session.h"
#include "setup/peer_socket.h"

enum {
	PIECES = 64,
	OPTION_BUFFER_LOCK = 72, /* SO_BUF_LOCK, from Linux 5.14: setting a buffer's size ends its tuning */
	AMPLE_BUFFER = 1 * MIB,
	SEGMENT_OVERHEAD = 1 * KIB,
};

/* What the socket had before we lifted its limits. */
struct lift {
	bool is_lifted;
	int buffer, buffer_lock, low_water;
	uint64_t give_up_at;
};

bool replay_would_fit(int fd, int probe_fd, uint32_t segment_size)
{
	static int largest_buffer;
	const size_t bytes = RECALLABLE_SIZE + RECALLABLE_SIZE / 4; /* with what the gate lets stay in the queue */
	size_t needed = bytes + bytes / max_size(segment_size, 1) * SEGMENT_OVERHEAD;
	if ((size_t)socket_int_option(fd, SOL_SOCKET, SO_SNDBUF) >= max_size(needed, AMPLE_BUFFER))
		return true;
	if (!largest_buffer && sys_set_int_option(probe_fd, SOL_SOCKET, SO_SNDBUF, AMPLE_BUFFER) == 0)
		largest_buffer = socket_int_option(probe_fd, SOL_SOCKET, SO_SNDBUF);
	return (size_t)largest_buffer >= needed;
}

void socket_push(int fd)
{
	int no_delay = socket_int_option(fd, IPPROTO_TCP, TCP_NODELAY);
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (!no_delay)
		sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

static void lift_limits(int fd, struct lift *lift)
{
	*lift = (struct lift){ true, socket_int_option(fd, SOL_SOCKET, SO_SNDBUF),
		               socket_int_option(fd, SOL_SOCKET, OPTION_BUFFER_LOCK),
		               socket_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT), deadline_after(SECOND) };
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
	if (lift->buffer < AMPLE_BUFFER)
		sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, AMPLE_BUFFER);
}

static void restore_limits(int fd, const struct lift *lift)
{
	if (!lift->is_lifted)
		return;
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, lift->low_water);
	if (lift->buffer < AMPLE_BUFFER) {
		sys_set_int_option(fd, SOL_SOCKET, SO_SNDBUF, lift->buffer / 2); /* which the kernel doubles */
		sys_set_int_option(fd, SOL_SOCKET, OPTION_BUFFER_LOCK, lift->buffer_lock);
	}
}

/* Only a kernel that is short of memory refuses more after the lift. */
static int make_room(int fd, struct lift *lift)
{
	const struct timespec nap = { .tv_nsec = MILLISECOND };
	if (!lift->is_lifted)
		lift_limits(fd, lift);
	else if (clock_now() < lift->give_up_at)
		sys(SYS_nanosleep, &nap);
	else
		return -ENOBUFS;
	return 0;
}

static int send_all(struct session *session, const struct iovec *pieces, int count, struct lift *lift)
{
	struct iov_cursor cursor;
	iov_of_vector(&cursor, pieces, (size_t)count);
	while (cursor.left > 0) {
		struct iovec rest[PIECES];
		size_t bytes = cursor.left;
		struct msghdr message = { .msg_iov = rest, .msg_iovlen = iov_describe(&cursor, rest, PIECES, &bytes) };
		ssize_t sent = sys_size(SYS_sendmsg, session->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (sent == -EAGAIN || sent == -ENOMEM)
			sent = make_room(session->fd, lift);
		if (sent < 0)
			return (int)sent;
		iov_skip(&cursor, (size_t)sent);
		session->end->tcp_sent += (size_t)sent;
		session->end->replayed += (size_t)sent;
	}
	return 0;
}

/* 0 if bytes can follow what is in the socket, -EPIPE if it has gone, or -EILSEQ if someone has written round us. */
static int check_socket(const struct session *session)
{
	struct tcp_counts counts = { 0 };
	if (socket_cookie(session->fd) != session->cookie)
		return -EPIPE;
	if (tcp_counts_read(session->fd, session->end->was_accepted, &counts) != 0)
		return 0;
	return counts.is_reset ? -EPIPE : counts.sent == session->opened_at ? 0 : -EILSEQ;
}

int session_replay(struct session *session, struct ring_place place)
{
	struct recallable *ring = &session->rings.out;
	struct iovec pieces[PIECES];
	struct lift lift = { 0 };
	/* Acquire, paired with the release in recallable_commit. */
	uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire), from = place.position;
	int verdict = check_socket(session), error = verdict == -EILSEQ ? verdict : 0, count;
	bool is_wanted = !(recallable_notes(ring) & NOTE_ABANDONED);
	while (!error && (count = recallable_describe(ring, &place, pieces, PIECES)) != 0) {
		session->peer_left_unread = true;
		if (count < 0 || ring_distance(place.position, from) > RECALLABLE_SIZE)
			error = -EPROTO;
		else if (is_wanted)
			error = verdict ? verdict : send_all(session, pieces, count, &lift);
	}
	if (!error && is_wanted && place.position != from)
		socket_push(session->fd);
	restore_limits(session->fd, &lift);
	session->replay_end = place.position;
	/* One more record may have been on its way in. Any other difference is the peer's scribble. */
	return !error && ring_distance(place.position, head) > PIECE_MAX ? -EPROTO : error;
}
