#include <stdlib.h>
#include <sys/eventfd.h>

#include "core/adapter/adapter.h"

int event_queue_open(struct event_queue *event_queue)
{
	list_init(&event_queue->queue);
	event_queue->readers = 0;
	event_queue->fd = sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_SEMAPHORE);
	return event_queue->fd < 0 ? event_queue->fd : 0;
}

void event_queue_close(struct event_queue *event_queue)
{
	list_for_each(node, &event_queue->queue)
		free(container_of(node, struct queued_event, in_queue));
	list_init(&event_queue->queue);
	sys_close(event_queue->fd);
	event_queue->fd = -1;
}

void event_queue_post(struct event_queue *event_queue, struct queued_event *queued_event)
{
	const uint64_t one = 1;
	list_append(&event_queue->queue, &queued_event->in_queue);
	sys(SYS_write, event_queue->fd, &one, sizeof one);
}

/* Subtracts one from the eventfd without blocking. If a reader has taken that count already, or takes it now, the
 * reader finds the queue empty and waits again. */
static void lower_count(struct event_queue *event_queue)
{
	uint64_t count;
	const struct iovec room = { &count, sizeof count };
	int result = sys(SYS_preadv2, event_queue->fd, &room, 1, -1, -1, RWF_NOWAIT);
	/* An older kernel's eventfd refuses that flag. A plain read cannot block while nobody else reads. */
	if (result < 0 && result != -EAGAIN && event_queue->readers == 0 &&
	    (sys_poll_now(event_queue->fd, POLLIN) & POLLIN))
		sys(SYS_read, event_queue->fd, &count, sizeof count);
}

void event_queue_withdraw(struct event_queue *event_queue, const void *subject, struct event_queue *to)
{
	list_for_each(node, &event_queue->queue) {
		struct queued_event *queued_event = container_of(node, struct queued_event, in_queue);
		if (queued_event->subject != subject || to == event_queue)
			continue;
		list_remove(node);
		lower_count(event_queue);
		if (to)
			event_queue_post(to, queued_event);
		else
			free(queued_event);
	}
}

/* Releases the lock, reads one count from the eventfd, and retakes the lock only on success. */
static int await_count(struct event_queue *event_queue)
{
	uint64_t count;
	event_queue->readers++;
	adapter_leave();
	int result = sys_wait(SYS_read, event_queue->fd, &count, sizeof count);
	event_queue->readers--;
	return result < 0 ? result : adapter_enter_unbiased(NULL);
}

int event_queue_take(struct event_queue *event_queue, struct queued_event **out)
{
	int error = adapter_enter_unbiased(NULL);
	while (!error && (error = await_count(event_queue)) == 0 && list_empty(&event_queue->queue))
		;
	if (error)
		return error;
	*out = container_of(event_queue->queue.next, struct queued_event, in_queue);
	list_remove(&(*out)->in_queue);
	return 0;
}
