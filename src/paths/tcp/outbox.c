/* Sending frames. A write reports only what the kernel has taken, so exit and death lose nothing that it accepted. */
#include "base/sleep.h"
#include "paths/tcp/lead.h"

/* Sends the header and up to *payload bytes, which it lowers to what it offered. The cursor does not move. */
static ssize_t send_frame(int fd, struct iovec header, const struct iov_cursor *from, size_t *payload)
{
	enum { JOINED_MAX = 4 * KIB };
	/* The kernel takes longer over a vector than we do to join a small frame. */
	if (*payload <= JOINED_MAX) {
		char frame[FRAME_HEADER + JOINED_MAX];
		struct iov_cursor copy = *from;
		*payload = min_size(*payload, from->left);
		memcpy(frame, header.iov_base, min_size(header.iov_len, FRAME_HEADER));
		iov_gather(&copy, frame + header.iov_len, *payload);
		return sys_send(fd, frame, header.iov_len + *payload, 0);
	}
	struct iovec pieces[1 + IOV_BATCH];
	pieces[0] = header;
	struct msghdr message = { .msg_iov = pieces,
		                  .msg_iovlen = 1 + iov_describe(from, pieces + 1, IOV_BATCH, payload) };
	return sys_size(SYS_sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Sends a lead and then the `size` bytes that it announces, with the result of send_some. */
static ssize_t send_with_lead(int fd, struct tcp_outbox *outbox, struct iov_cursor *from, size_t size, bool *took_all)
{
	struct tcp_lead lead;
	struct iov_cursor rest = *from;
	tcp_lead_fill(&lead, &rest, size);
	size_t payload = size;
	ssize_t sent = send_frame(fd, (struct iovec){ &lead, sizeof lead }, &rest, &payload);
	if (sent < 0)
		return sent;
	size_t payload_sent = tcp_lead_count_sent(&lead, (size_t)sent, outbox);
	iov_skip(from, payload_sent);
	*took_all = (size_t)sent == sizeof lead + payload;
	return (ssize_t)payload_sent;
}

/* One system call. Returns the payload bytes taken, and whether that was all that it offered. */
static ssize_t send_some(struct link *link, struct tcp_outbox *outbox, struct iov_cursor *from, bool *took_all)
{
	size_t most = link->lanes & LANE_RECORDS ? QUEUE_SIZE / 2 : FRAME_LENGTH_MAX;
	bool new_frame = outbox->owed == 0;
	size_t owed = new_frame ? min_size(from->left, most) : outbox->owed;
	if (new_frame && owed >= LEAD_MIN)
		return send_with_lead(link->fd, outbox, from, owed - LEAD_FRAMES, took_all);
	size_t header = new_frame ? FRAME_HEADER : outbox->header_left, payload = owed;
	if (new_frame)
		store_frame_header(outbox->header, FRAME_BYTES, owed);
	ssize_t sent =
		send_frame(link->fd, (struct iovec){ outbox->header + FRAME_HEADER - header, header }, from, &payload);
	if (sent < 0)
		return sent;
	size_t header_sent = min_size((size_t)sent, header), payload_sent = (size_t)sent - header_sent;
	outbox->header_left = (uint32_t)(header - header_sent);
	outbox->owed = (uint32_t)(owed - payload_sent);
	iov_skip(from, payload_sent);
	*took_all = payload_sent == payload;
	return (ssize_t)payload_sent;
}

/* Puts the rest of a frame in the empty queue. If we die before it goes, the peer sees a frame cut short. */
static ssize_t finish_frame(struct link *link, struct tcp_outbox *outbox, struct iov_cursor *from)
{
	uint32_t owed = outbox->owed, header = outbox->header_left;
	memcpy(outbox->queue, outbox->header + FRAME_HEADER - header, header);
	iov_gather(from, outbox->queue + header, owed);
	outbox->queue_end = header + owed;
	outbox->owed = outbox->header_left = 0;
	if (tcp_serve(link) != 0)
		link_fail(link, -ENOMEM, LINK_CANNOT_FINISH);
	return owed;
}

static ssize_t write_locked(struct link *link, struct tcp_outbox *outbox, struct iov_cursor *from)
{
	ssize_t total = 0, sent = tcp_flush_locked(link);
	bool took_all = false;
	if (sent < 0)
		return sent;
	do {
		sent = send_some(link, outbox, from, &took_all);
		total += sent > 0 ? sent : 0;
	} while (sent > 0 && took_all && from->left > 0);
	if (outbox->owed > 0 && (link->lanes & LANE_RECORDS))
		total += finish_frame(link, outbox, from);
	if (sent >= 0 || sent == -EAGAIN)
		return total ? total : -EAGAIN;
	if (sent == -EFAULT || sent == -ENOMEM || sent == -ENOBUFS)
		return total ? total : sent;
	if (sent != -EPIPE || !(link_ended(link) & ENDED_WRITING))
		tcp_record_error(link, (int)sent);
	return total ? total : link_write_refusal(link, link_ended(link));
}

ssize_t tcp_write(struct link *link, struct iov_cursor *from)
{
	struct tcp_outbox *outbox = &tcp_of(link)->state->outbox;
	int error = link_lock(link, &outbox->lock);
	if (error)
		return error;
	unsigned ended = link_ended(link);
	ssize_t result = ended & ENDS_WRITES ? link_write_refusal(link, ended) : write_locked(link, outbox, from);
	shared_unlock(&outbox->lock);
	return result;
}

void tcp_wake_writers(struct tcp_link *tcp)
{
	/* Sequentially consistent, paired with the load in tcp_sleep_for_room. */
	tcp->state->outbox.room_word++;
	if (tcp->state->outbox.has_sleepers)
		wake_word(&tcp->state->outbox.room_word);
}

/* No call waits for room and also restarts after a signal as send does, so the service thread waits and we sleep on a
 * futex. The detour costs nothing that matters: the socket's buffer is still two thirds full when it ends. */
int tcp_sleep_for_room(struct tcp_link *tcp, uint64_t deadline)
{
	_Atomic uint32_t *word = &tcp->state->outbox.room_word;
	tcp->state->outbox.has_sleepers = true; /* never cleared: it only spares a call where no writer ever waits */
	uint32_t value = *word;
	if (link_ended(&tcp->link) & ENDS_WRITES)
		return 0;
	int error = tcp->link.lanes & LANE_RECORDS
	                    ? tcp_serve(&tcp->link)
	                    : service_watch(&tcp->socket_watch, tcp->link.fd, EPOLLOUT | EPOLLONESHOT);
	return error ? error : sleep_on_word(word, value, deadline);
}

void tcp_send_close(struct tcp_link *tcp)
{
	char header[FRAME_HEADER];
	store_frame_header(header, FRAME_CLOSE, 0);
	if (tcp->state->outbox.owed == 0 && tcp->state->outbox.queue_end == 0)
		sys_send(tcp->link.fd, header, sizeof header, MSG_MORE); /* it leaves with the FIN */
}

void tcp_send_fin(struct tcp_link *tcp)
{
	struct tcp_outbox *outbox = &tcp->state->outbox;
	bool both_directions = link_ended(&tcp->link) & ENDED_READING;
	outbox->owes_fin = outbox->queue_end > 0;
	if (both_directions)
		tcp_send_close(tcp);
	if (!outbox->owes_fin)
		sys(SYS_shutdown, tcp->link.fd, both_directions ? SHUT_RDWR : SHUT_WR);
	else if (both_directions)
		sys(SYS_shutdown, tcp->link.fd, SHUT_RD);
}
