#include <stdlib.h>
#include <sys/eventfd.h>

#include "core/adapter/adapter.h"

int notices_open(struct notices *notices)
{
	list_init(&notices->queue);
	notices->fd = sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_SEMAPHORE);
	return notices->fd < 0 ? notices->fd : 0;
}

void notices_close(struct notices *notices)
{
	list_for_each(node, &notices->queue)
		free(container_of(node, struct notice, in_queue));
	list_init(&notices->queue);
	sys_close(notices->fd);
	notices->fd = -1;
}

void notices_post(struct notices *notices, struct notice *notice)
{
	const uint64_t one = 1;
	list_append(&notices->queue, &notice->in_queue);
	sys(SYS_write, notices->fd, &one, sizeof one);
}

void notices_withdraw(struct notices *notices, const void *subject, struct notices *to)
{
	uint64_t count;
	const struct iovec room = { &count, sizeof count };
	list_for_each(node, &notices->queue) {
		struct notice *notice = container_of(node, struct notice, in_queue);
		if (notice->subject != subject || to == notices)
			continue;
		list_remove(node);
		/* If a taker has the count already, it finds the queue short and goes back to wait. */
		sys(SYS_preadv2, notices->fd, &room, 1, -1, -1, RWF_NOWAIT);
		if (to)
			notices_post(to, notice);
		else
			free(notice);
	}
}

int notices_take(struct notices *notices, struct notice **out)
{
	for (uint64_t count;; adapter_leave()) {
		int error = sys_wait(SYS_read, notices->fd, &count, sizeof count);
		if (error < 0 || (error = adapter_visit(NULL)) != 0)
			return error;
		if (!list_empty(&notices->queue))
			break;
	}
	*out = container_of(notices->queue.next, struct notice, in_queue);
	list_remove(&(*out)->in_queue);
	return 0;
}
