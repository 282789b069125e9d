#include "setup/accept_handoff.h"

#include <stdlib.h>

#include "base/own_fd.h"
#include "base/service.h"

struct parked {
	struct list in_process;
	struct service_watch watch;
	struct link *link;
	uint64_t ticket;
	int fd;
};

static struct list all_parked; /* oldest first, as they are claimed */
static uint32_t parked_epoch;

static struct list *parked_here(void)
{
	if (parked_epoch != process_epoch)
		list_init(&all_parked);
	parked_epoch = process_epoch;
	return &all_parked;
}

static struct link *unpark(struct parked *parked)
{
	struct link *link = parked->link;
	service_unwatch(&parked->watch);
	own_fd_close(&parked->fd);
	list_remove(&parked->in_process);
	free(parked);
	return link;
}

static void ticket_lost(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct parked *parked = container_of(watch, struct parked, watch);
	if (sys_poll_now(parked->fd, POLLIN)) { /* else the event was for an earlier user of the number */
		struct link *link = unpark(parked);
		link->ops->close(link, true);
	}
}

int accept_handoff_put(struct link *link, uint64_t *ticket)
{
	int ends[2] = { -1, -1 };
	struct parked *parked = malloc(sizeof *parked);
	if (!parked)
		return -ENOMEM;
	*parked = (struct parked){ .watch.ready = ticket_lost, .link = link };
	list_append(parked_here(), &parked->in_process);
	int error = sys(SYS_pipe2, ends, O_CLOEXEC);
	parked->fd = own_fd_private(ends[0]);
	int passed = own_fd_private(ends[1]);
	if (!error)
		error = passed < 0 ? passed : sys_random(&parked->ticket, sizeof parked->ticket);
	if (!error)
		error = service_watch(&parked->watch, parked->fd, EPOLLIN);
	*ticket = parked->ticket;
	if (error) {
		unpark(parked);
		own_fd_close(&passed);
	}
	return error ? error : passed;
}

struct link *accept_handoff_claim(uint64_t ticket)
{
	list_for_each(node, parked_here()) {
		struct parked *parked = container_of(node, struct parked, in_process);
		if (parked->ticket == ticket)
			return unpark(parked);
	}
	return NULL;
}
