#include "base/waiter.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/own_fd.h"
#include "base/process.h"
#include "base/sys.h"

bool waiter_is_open(const struct waiter *waiter)
{
	return waiter->epoch == process_epoch;
}

int waiter_open(struct waiter *waiter)
{
	int epoll_fd = own_fd_private(sys(SYS_epoll_create1, EPOLL_CLOEXEC));
	if (epoll_fd < 0)
		return epoll_fd;
	int kick_fd = own_fd_private(sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
	/* Each write is an edge, so the count is never read. */
	int error = kick_fd < 0 ? kick_fd
	                        : sys_epoll_ctl(epoll_fd, EPOLL_CTL_ADD, kick_fd, EPOLLIN | EPOLLET, WAITER_KICKED);
	if (error) {
		own_fd_close(&kick_fd);
		own_fd_close(&epoll_fd);
		return error;
	}
	*waiter = (struct waiter){ epoll_fd, kick_fd, process_epoch };
	return 0;
}

void waiter_close(struct waiter *waiter)
{
	if (waiter_is_open(waiter)) {
		own_fd_close(&waiter->kick_fd);
		own_fd_close(&waiter->epoll_fd);
	}
	waiter->epoch = 0;
}

void waiter_kick(struct waiter *waiter)
{
	const uint64_t one = 1;
	if (waiter_is_open(waiter))
		sys(SYS_write, waiter->kick_fd, &one, sizeof one);
}

int waiter_sleep(struct waiter *waiter, struct epoll_event *events, int room, uint64_t deadline)
{
	return sys_wait(SYS_epoll_pwait, waiter->epoll_fd, events, room, milliseconds_until(deadline));
}
