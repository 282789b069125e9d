#include <stdlib.h>
#include <sys/eventfd.h>

#include "core/adapter/adapter.h"

int notices_open(struct notices *notices)
{
	list_init(&notices->queue);
	notices->takers = 0;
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

/* If a taker has the count already, or gets it now, it finds the queue short and goes back to wait. */
static void lower_count(struct notices *notices)
{
	uint64_t count;
	const struct iovec room = { &count, sizeof count };
	int result = sys(SYS_preadv2, notices->fd, &room, 1, -1, -1, RWF_NOWAIT);
	/* An older kernel's eventfd refuses that flag. A plain read cannot block while nobody else reads. */
	if (result < 0 && result != -EAGAIN && notices->takers == 0 && (sys_poll_now(notices->fd, POLLIN) & POLLIN))
		sys(SYS_read, notices->fd, &count, sizeof count);
}

void notices_withdraw(struct notices *notices, const void *subject, struct notices *to)
{
	list_for_each(node, &notices->queue) {
		struct notice *notice = container_of(node, struct notice, in_queue);
		if (notice->subject != subject || to == notices)
			continue;
		list_remove(node);
		lower_count(notices);
		if (to)
			notices_post(to, notice);
		else
			free(notice);
	}
}

/* Lets go of the lock meanwhile, and has it again only on success. */
static int await_count(struct notices *notices)
{
	uint64_t count;
	notices->takers++;
	adapter_leave();
	int result = sys_wait(SYS_read, notices->fd, &count, sizeof count);
	notices->takers--;
	return result < 0 ? result : adapter_enter_unbiased(NULL);
}

int notices_take(struct notices *notices, struct notice **out)
{
	int error = adapter_enter_unbiased(NULL);
	while (!error && (error = await_count(notices)) == 0 && list_empty(&notices->queue))
		;
	if (error)
		return error;
	*out = container_of(notices->queue.next, struct notice, in_queue);
	list_remove(&(*out)->in_queue);
	return 0;
}
