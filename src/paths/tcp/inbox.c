/* Receiving frames. Small reads go through the inbox; the body of a large frame goes straight to the caller. */
#include "base/sleep.h"
#include "paths/tcp/tcp_link.h"
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

enum { READ_AHEAD = 16 * KIB, RECORD_READ_AHEAD = 192 * KIB };
/* Before a large frame only its headers are read ahead, so that its payload can go straight to the caller. */
enum { LARGE_FRAME = 48 * KIB, HEADERS_READ_AHEAD = 128 };

static size_t stream_bytes(const struct tcp_inbox *inbox)
{
	return inbox->stream_end - inbox->stream_begin;
}

static bool others_watch_socket(const struct tcp_inbox *inbox)
{
	return inbox->sleepers > 0 || (inbox->poller != 0 && inbox->poller != process_id());
}

static void move_bytes(struct tcp_inbox *inbox, uint32_t to, uint32_t from, size_t count)
{
	if (to != from)
		memmove(inbox->bytes + to, inbox->bytes + from, count);
}

/* Returns the room after raw_end, having closed the gaps if that is cheap or needed. */
static size_t make_room(struct tcp_inbox *inbox)
{
	uint32_t stream = (uint32_t)stream_bytes(inbox), raw = inbox->raw_end - inbox->raw_begin;
	if (stream == 0 || INBOX_SIZE - inbox->raw_end < READ_AHEAD) {
		move_bytes(inbox, 0, inbox->stream_begin, stream);
		move_bytes(inbox, stream, inbox->raw_begin, raw);
		inbox->stream_begin = 0;
		inbox->stream_end = inbox->raw_begin = stream;
		inbox->raw_end = stream + raw;
	}
	return INBOX_SIZE - inbox->raw_end;
}

static void take_stream_bytes(struct tcp_inbox *inbox)
{
	uint32_t count = (uint32_t)min_size(inbox->frame_left, inbox->raw_end - inbox->raw_begin);
	if (stream_bytes(inbox) == 0)
		inbox->stream_begin = inbox->stream_end = inbox->raw_begin;
	if (stream_bytes(inbox) < count) { /* closes the gap by moving the shorter side */
		uint32_t gap = inbox->raw_begin - inbox->stream_end;
		move_bytes(inbox, inbox->stream_begin + gap, inbox->stream_begin, stream_bytes(inbox));
		inbox->stream_begin += gap;
		inbox->stream_end += gap;
	}
	move_bytes(inbox, inbox->stream_end, inbox->raw_begin, count);
	inbox->stream_end += count;
	inbox->raw_begin += count;
	inbox->frame_left -= count;
}

static void refuse(struct link *link, struct tcp_inbox *inbox, const char *why)
{
	inbox->at_end = true;
	link_fail(link, -EPROTO, why);
	link->ops->shutdown(link);
}

/* False if the frame must wait for more bytes. */
static bool take_frame(struct link *link, struct tcp_inbox *inbox)
{
	const char *frame = inbox->bytes + inbox->raw_begin;
	uint32_t type = load_le32(frame) >> FRAME_LENGTH_BITS, length = load_le32(frame) & FRAME_LENGTH_MAX;
	if (type == FRAME_BYTES && length > 0 && (link->lanes & LANE_BYTES)) {
		inbox->frame_left = length;
		inbox->expects_large_frame = length > LARGE_FRAME;
	} else if (type == FRAME_RECORD && length > 0 && length <= LINK_RECORD_MAX && (link->lanes & LANE_RECORDS)) {
		if (inbox->raw_end - inbox->raw_begin - FRAME_HEADER < length)
			return false;
		inbox->raw_begin += length;
		if (!link->on_record(link->owner, frame + FRAME_HEADER, length))
			refuse(link, inbox, LINK_BAD_RECORD);
	} else if (type == FRAME_CLOSE && length == 0) {
		inbox->at_end = true;
		link_end(link, ENDED_PEER | ENDED_PEER_WRITING);
	} else {
		refuse(link, inbox, "the peer sent a frame that is not valid");
	}
	inbox->raw_begin += FRAME_HEADER;
	return true;
}

static void parse(struct link *link, struct tcp_inbox *inbox)
{
	do
		take_stream_bytes(inbox);
	while (!inbox->at_end && inbox->raw_end - inbox->raw_begin >= FRAME_HEADER && take_frame(link, inbox));
}

/* The kernel reports a reset to one call, which may be in a thread that is then cancelled or killed, and gives
 * end-of-file to the rest. But it counts a FIN as one byte received, and the hello's length is even. */
static bool ended_without_fin(const struct link *link, const struct tcp_inbox *inbox)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof info;
	sys(SYS_getsockopt, link->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
	return info.tcpi_bytes_received > 0 && (info.tcpi_bytes_received - inbox->taken) % 2 == 0;
}

static void reach_end(struct link *link, struct tcp_inbox *inbox)
{
	if (link_ended(link) & ENDED_READING)
		return; /* this end-of-file comes from our own shutdown */
	inbox->at_end = true;
	bool cut_short = (link->lanes & LANE_RECORDS) && (inbox->frame_left > 0 || inbox->raw_end != inbox->raw_begin);
	if (cut_short || ended_without_fin(link, inbox))
		tcp_record_error(link, -ECONNRESET);
	if (!(link_ended(link) & ENDED_IN_ERROR))
		link_end(link, ENDED_PEER_WRITING);
}

static size_t bytes_in_kernel(const struct link *link)
{
	int count = 0;
	sys(SYS_ioctl, link->fd, FIONREAD, &count);
	return (size_t)count;
}

/* Whether dropping the kernel's copy could leave the socket unreadable while bytes wait here for a sleeper. */
static bool must_keep_peeked(const struct link *link, const struct tcp_inbox *inbox)
{
	return inbox->peeked > 0 && stream_bytes(inbox) > 0 && others_watch_socket(inbox) &&
	       bytes_in_kernel(link) <= inbox->peeked && !sys_poll_now(link->fd, POLLRDHUP);
}

static ssize_t drop_peeked(struct link *link, struct tcp_inbox *inbox)
{
	ssize_t dropped = sys_recv(link->fd, NULL, inbox->peeked, MSG_TRUNC);
	if (dropped > 0) {
		inbox->taken += (size_t)dropped;
		inbox->peeked -= (uint32_t)dropped;
	}
	return dropped > 0 && inbox->peeked > 0 ? -EAGAIN : dropped;
}

static size_t read_ahead(const struct link *link, const struct tcp_inbox *inbox, const struct iov_cursor *to)
{
	if (link->lanes & LANE_RECORDS)
		return RECORD_READ_AHEAD;
	if (!to || to->left < READ_AHEAD)
		return READ_AHEAD;
	return inbox->expects_large_frame ? HEADERS_READ_AHEAD : LARGE_FRAME + HEADERS_READ_AHEAD;
}

/* One receive from the kernel: into `to` (which may be NULL) as far as the present frame goes, and beyond that into the
 * inbox. Returns the bytes received. Sets *drained unless the kernel may hold more. */
static ssize_t receive(struct link *link, struct tcp_inbox *inbox, struct iov_cursor *to, bool *drained)
{
	bool by_peeking = others_watch_socket(inbox);
	struct iovec pieces[IOV_BATCH + 1];
	struct msghdr message = { .msg_iov = pieces };
	size_t direct = to && !by_peeking && to->left >= READ_AHEAD / 4 ? inbox->frame_left : 0;
	if (direct > 0)
		message.msg_iovlen = iov_describe(to, pieces, IOV_BATCH, &direct);
	size_t ahead = direct == 0 || direct == inbox->frame_left
	                       ? min_size(make_room(inbox), read_ahead(link, inbox, by_peeking ? NULL : to))
	                       : 0;
	if (direct + ahead == 0)
		return -EAGAIN;
	pieces[message.msg_iovlen++] = (struct iovec){ inbox->bytes + inbox->raw_end, ahead };
	ssize_t got = direct > 0 ? sys_size(SYS_recvmsg, link->fd, &message, MSG_DONTWAIT)
	                         : sys_recv(link->fd, pieces[0].iov_base, ahead, by_peeking ? MSG_PEEK : 0);
	if (got <= 0)
		return got;
	*drained = (size_t)got < direct + ahead;
	direct = min_size(direct, (size_t)got);
	if (direct > 0)
		iov_skip(to, direct);
	inbox->frame_left -= (uint32_t)direct;
	inbox->raw_end += (uint32_t)((size_t)got - direct);
	if (by_peeking)
		inbox->peeked = (uint32_t)got;
	else
		inbox->taken += (size_t)got;
	return got;
}

/* Receives and parses once. Returns whether calling again may bring more, or -EFAULT for a bad buffer. */
static int pull(struct link *link, struct tcp_state *state, struct iov_cursor *to)
{
	struct tcp_inbox *inbox = &state->inbox;
	bool drained = true;
	if (inbox->at_end || must_keep_peeked(link, inbox))
		return false;
	ssize_t got = inbox->peeked > 0 ? drop_peeked(link, inbox) : 1;
	if (got > 0)
		got = receive(link, inbox, to, &drained);
	if (got == -EFAULT)
		return -EFAULT;
	if (got > 0) {
		parse(link, inbox);
	} else if (got != -EAGAIN) {
		tcp_record_error(link, (int)got);
		reach_end(link, inbox);
	}
	return !drained;
}

static size_t copy_out(const struct tcp_inbox *inbox, struct iov_cursor *to)
{
	size_t count = min_size(stream_bytes(inbox), to->left);
	iov_scatter(to, inbox->bytes + inbox->stream_begin, count);
	return count;
}

static int peek_locked(struct link *link, struct tcp_state *state, struct iov_cursor *to)
{
	while (stream_bytes(&state->inbox) < to->left && pull(link, state, NULL) > 0)
		;
	copy_out(&state->inbox, to);
	return 0;
}

static int read_locked(struct link *link, struct tcp_state *state, struct iov_cursor *to)
{
	for (int more = true;; more = pull(link, state, to)) {
		state->inbox.stream_begin += (uint32_t)copy_out(&state->inbox, to);
		if (to->left == 0 || more <= 0)
			return more < 0 ? more : 0;
	}
}

/* Bytes that move into the inbox vanish from the kernel's view, so threads that poll the socket must be told. */
static void unlock_inbox(struct link *link, struct tcp_inbox *inbox, uint64_t taken_before)
{
	/* The kernel's copy goes as soon as nobody needs it. It may hold the window shut, so that no arrival brings the
	 * service thread back for the records behind it; and once it has been read it would turn our close into a
	 * reset. */
	if (inbox->peeked > 0 && (stream_bytes(inbox) == 0 || !others_watch_socket(inbox))) {
		ssize_t dropped = drop_peeked(link, inbox);
		if (dropped < 0 && dropped != -EAGAIN)
			tcp_record_error(link, (int)dropped);
	}
	bool hidden = inbox->taken != taken_before && stream_bytes(inbox) > 0;
	shared_unlock(&inbox->lock);
	if (hidden)
		link->changed(link->owner);
}

ssize_t tcp_read(struct link *link, struct iov_cursor *to, bool peek)
{
	struct tcp_state *state = tcp_of(link)->state;
	int error = link_lock(link, &state->inbox.lock);
	if (error)
		return error;
	size_t wanted = to->left;
	uint64_t taken = state->inbox.taken;
	unsigned ended = link_ended(link);
	bool was_full = stream_bytes(&state->inbox) > INBOX_SIZE - LINK_RECORD_MAX - READ_AHEAD;
	error = peek ? peek_locked(link, state, to) : read_locked(link, state, to);
	if (was_full && tcp_of(link)->serving_epoch == process_epoch) /* records may be stuck behind those bytes */
		tcp_serve(link);
	/* Bits that came during the read count only if the read itself met the end. */
	if (state->inbox.at_end)
		ended = link_ended(link);
	unlock_inbox(link, &state->inbox, taken);
	if (to->left < wanted)
		return (ssize_t)(wanted - to->left);
	return error ? error : link_read_end(link, ended);
}

int tcp_deliver(struct link *link, int limit)
{
	(void)limit; /* one receive is as little as is worth a system call */
	struct tcp_state *state = tcp_of(link)->state;
	struct tcp_inbox *inbox = &state->inbox;
	int error = link_lock(link, &inbox->lock);
	if (error)
		return error;
	uint64_t taken = inbox->taken, seen = taken + inbox->peeked;
	pull(link, state, NULL);
	bool made_progress = inbox->taken + inbox->peeked != seen, at_end = inbox->at_end;
	unlock_inbox(link, inbox, taken);
	return at_end ? link_records_end(link, link_ended(link)) : made_progress;
}

bool tcp_has_bytes(struct tcp_link *tcp, unsigned kernel_events)
{
	struct link *link = &tcp->link;
	struct tcp_inbox *inbox = &tcp->state->inbox;
	if (link_lock(link, &inbox->lock) != 0)
		return false;
	uint64_t taken = inbox->taken;
	if (kernel_events & POLLERR)
		tcp_record_error(link, sys_take_socket_error(link->fd));
	if ((kernel_events & (POLLIN | POLLHUP)) && stream_bytes(inbox) == 0)
		pull(link, tcp->state, NULL);
	bool has_bytes = stream_bytes(inbox) > 0;
	unlock_inbox(link, inbox, taken);
	return has_bytes;
}

/* Drops the kernel's copy of peeked bytes, for a caller that has stopped watching the socket and may make no further
 * call. */
static void release_peeked(struct tcp_link *tcp)
{
	struct tcp_inbox *inbox = &tcp->state->inbox;
	if ((tcp->link.lanes & LANE_RECORDS) && link_lock(&tcp->link, &inbox->lock) == 0)
		unlock_inbox(&tcp->link, inbox, inbox->taken);
}

static void stop_sleeping(void *tcp)
{
	((struct tcp_link *)tcp)->state->inbox.sleepers--;
	release_peeked(tcp);
}

void tcp_take_over(struct link *link)
{
	struct tcp_link *tcp = tcp_of(link);
	if (tcp->state->inbox.poller != 0)
		tcp->state->inbox.poller = process_id();
	release_peeked(tcp);
}

int tcp_sleep_for_bytes(struct tcp_link *tcp, size_t seen, uint64_t deadline)
{
	struct link *link = &tcp->link;
	struct tcp_inbox *inbox = &tcp->state->inbox;
	if (seen > INBOX_SIZE - FRAME_HEADER)
		return -ENOBUFS;
	int result = link_lock(link, &inbox->lock), socket_error;
	if (result)
		return result;
	bool is_ready = stream_bytes(inbox) != seen || (link_ended(link) & ENDS_READS);
	if (!is_ready)
		inbox->sleepers++;
	shared_unlock(&inbox->lock);
	if (is_ready)
		return 0;
	pthread_cleanup_push(stop_sleeping, tcp);
	result = sleep_until_readable(link->fd, deadline, &socket_error);
	tcp_record_error(link, socket_error);
	pthread_cleanup_pop(true);
	return result;
}

uint64_t tcp_arrivals(struct link *link)
{
	struct tcp_link *tcp = tcp_of(link);
	struct tcp_inbox *inbox = &tcp->state->inbox;
	if (link_lock(&tcp->link, &inbox->lock) != 0)
		return 0;
	uint64_t arrived = inbox->taken + bytes_in_kernel(link);
	shared_unlock(&inbox->lock);
	return arrived;
}
