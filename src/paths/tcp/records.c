/* The record lane of a TCP link. Frames wait in the outbox's queue until the kernel has room for them. */
#include "paths/tcp/tcp_link.h"

static int lock_if_shared(struct link *link)
{
	return link->lanes & LANE_BYTES ? link_lock(link, &tcp_of(link)->state->outbox.lock) : 0;
}

static void unlock_if_shared(struct link *link)
{
	if (link->lanes & LANE_BYTES)
		shared_unlock(&tcp_of(link)->state->outbox.lock);
}

int tcp_flush_locked(struct link *link)
{
	struct tcp_outbox *outbox = &tcp_of(link)->state->outbox;
	if (outbox->queue_end == 0)
		return 0;
	size_t waiting = outbox->queue_end - outbox->queue_begin;
	ssize_t sent = sys_send(link->fd, outbox->queue + outbox->queue_begin, waiting, 0);
	if (sent == -EAGAIN || sent == -ENOMEM || sent == -ENOBUFS || (sent >= 0 && (size_t)sent < waiting)) {
		outbox->queue_begin += sent > 0 ? (uint32_t)sent : 0;
		return -EAGAIN;
	}
	outbox->queue_begin = outbox->queue_end = 0;
	if (sent < 0) {
		tcp_record_error(link, (int)sent);
		return link_write_refusal(link, link_ended(link));
	}
	if (outbox->owes_fin)
		tcp_send_fin(tcp_of(link));
	return 0;
}

int tcp_flush(struct link *link)
{
	int result = lock_if_shared(link);
	if (result)
		return result;
	result = tcp_flush_locked(link);
	unlock_if_shared(link);
	return result;
}

void *tcp_reserve(struct link *link, size_t size)
{
	struct tcp_outbox *outbox = &tcp_of(link)->state->outbox;
	if (lock_if_shared(link) != 0)
		return NULL;
	bool fits = FRAME_HEADER + size <= sizeof outbox->queue - outbox->queue_end || tcp_flush_locked(link) == 0;
	if (fits && !(link_ended(link) & ENDS_WRITES))
		return outbox->queue + outbox->queue_end + FRAME_HEADER;
	unlock_if_shared(link);
	return NULL;
}

void tcp_commit(struct link *link, size_t size, bool urgent)
{
	(void)urgent; /* every arrival wakes the peer's socket */
	struct tcp_outbox *outbox = &tcp_of(link)->state->outbox;
	if (size > 0) {
		store_frame_header(outbox->queue + outbox->queue_end, FRAME_RECORD, size);
		outbox->queue_end += (uint32_t)(FRAME_HEADER + size);
	}
	unlock_if_shared(link);
}

enum { RECORDS_A_SEND = 16 };

/* What one system call of tcp_send_records offers: the queue, and then a header and a payload for each record. */
struct record_batch {
	struct iovec pieces[1 + 2 * RECORDS_A_SEND];
	char headers[RECORDS_A_SEND][FRAME_HEADER + LINK_HEAD_MAX];
	size_t count;
};

static void describe_records(struct record_batch *batch, struct iovec head, const char *bytes, size_t size,
                             size_t chunk)
{
	for (size_t at = 0, i = 0; at < size && i < RECORDS_A_SEND; at += chunk, i++) {
		size_t length = min_size(size - at, chunk);
		store_frame_header(batch->headers[i], FRAME_RECORD, head.iov_len + length);
		memcpy(batch->headers[i] + FRAME_HEADER, head.iov_base, head.iov_len);
		batch->pieces[batch->count++] = (struct iovec){ batch->headers[i], FRAME_HEADER + head.iov_len };
		batch->pieces[batch->count++] = (struct iovec){ (char *)bytes + at, length };
	}
}

/* Queues what is left of a piece once the kernel has taken *sent more bytes. */
static void queue_rest(struct tcp_outbox *outbox, struct iovec piece, size_t *sent)
{
	size_t taken = min_size(*sent, piece.iov_len);
	memcpy(outbox->queue + outbox->queue_end, (char *)piece.iov_base + taken, piece.iov_len - taken);
	outbox->queue_end += (uint32_t)(piece.iov_len - taken);
	*sent -= taken;
}

/* Returns the payload bytes of the records that the kernel has begun. The rest of the last of them is queued. */
static size_t send_batch(struct link *link, struct tcp_outbox *outbox, struct record_batch *batch)
{
	size_t waiting = outbox->queue_end - outbox->queue_begin, taken = 0;
	batch->pieces[0] = (struct iovec){ outbox->queue + outbox->queue_begin, waiting };
	const struct msghdr message = { .msg_iov = batch->pieces, .msg_iovlen = batch->count };
	ssize_t result = sys_size(SYS_sendmsg, link->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (result < 0 && result != -EAGAIN && result != -ENOMEM && result != -ENOBUFS)
		tcp_record_error(link, (int)result);
	size_t sent = result > 0 ? (size_t)result : 0;
	if (sent < waiting) {
		outbox->queue_begin += (uint32_t)sent;
		return 0;
	}
	outbox->queue_begin = outbox->queue_end = 0;
	sent -= waiting;
	for (const struct iovec *piece = batch->pieces + 1; sent > 0; piece += 2) {
		queue_rest(outbox, piece[0], &sent);
		queue_rest(outbox, piece[1], &sent);
		taken += piece[1].iov_len;
	}
	return taken;
}

size_t tcp_send_records(struct link *link, struct iovec head, const char *bytes, size_t size, size_t chunk)
{
	struct tcp_outbox *outbox = &tcp_of(link)->state->outbox;
	size_t total = 0, taken = 1;
	if (lock_if_shared(link) != 0)
		return 0;
	while (total < size && taken > 0 && !(link_ended(link) & ENDS_WRITES)) {
		struct record_batch batch = { .count = 1 };
		describe_records(&batch, head, bytes + total, size - total, chunk);
		total += taken = send_batch(link, outbox, &batch);
	}
	unlock_if_shared(link);
	return total;
}

int tcp_serve(struct link *link)
{
	struct tcp_link *tcp = tcp_of(link);
	tcp->serving_epoch = process_epoch;
	return service_watch(&tcp->socket_watch, link->fd, EPOLLIN | EPOLLOUT | EPOLLET);
}

void tcp_serve_records(struct tcp_link *tcp)
{
	if (tcp->serving_epoch != process_epoch)
		return;
	tcp_flush(&tcp->link);
	if (tcp_deliver(&tcp->link, INT_MAX) > 0)
		tcp_serve(&tcp->link); /* comes back for the rest after the service thread's other work */
}
