#include "setup/accept_handoff.h"

#include <stdlib.h>

#include "base/own_fd.h"
#include "base/service.h"

struct handoff {
	struct list in_process;
	struct service_watch watch;
	struct link *link;
	uint64_t handoff_id;
	int fd;
};

static struct list handoffs; /* oldest first, as they are claimed */
static uint32_t handoff_epoch;

static struct list *own_handoffs(void)
{
	if (handoff_epoch != process_epoch)
		list_init(&handoffs);
	handoff_epoch = process_epoch;
	return &handoffs;
}

static struct link *remove_handoff(struct handoff *handoff)
{
	struct link *link = handoff->link;
	service_unwatch(&handoff->watch);
	own_fd_close(&handoff->fd);
	list_remove(&handoff->in_process);
	free(handoff);
	return link;
}

static void descriptor_closed(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct handoff *handoff = container_of(watch, struct handoff, watch);
	if (sys_poll_now(handoff->fd, POLLIN)) { /* else the event was for an earlier user of the number */
		struct link *link = remove_handoff(handoff);
		link->ops->close(link, true);
	}
}

int accept_handoff_put(struct link *link, uint64_t *handoff_id)
{
	int ends[2] = { -1, -1 };
	struct handoff *handoff = malloc(sizeof *handoff);
	if (!handoff)
		return -ENOMEM;
	*handoff = (struct handoff){ .watch.ready = descriptor_closed, .link = link };
	list_append(own_handoffs(), &handoff->in_process);
	int error = sys(SYS_pipe2, ends, O_CLOEXEC);
	handoff->fd = own_fd_private(ends[0]);
	int passed = own_fd_private(ends[1]);
	if (!error)
		error = passed < 0 ? passed : sys_random(&handoff->handoff_id, sizeof handoff->handoff_id);
	if (!error)
		error = service_watch(&handoff->watch, handoff->fd, EPOLLIN);
	*handoff_id = handoff->handoff_id;
	if (error) {
		remove_handoff(handoff);
		own_fd_close(&passed);
	}
	return error ? error : passed;
}

struct link *accept_handoff_claim(uint64_t handoff_id)
{
	list_for_each(node, own_handoffs()) {
		struct handoff *handoff = container_of(node, struct handoff, in_process);
		if (handoff->handoff_id == handoff_id)
			return remove_handoff(handoff);
	}
	return NULL;
}
