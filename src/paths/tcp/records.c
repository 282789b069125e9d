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
