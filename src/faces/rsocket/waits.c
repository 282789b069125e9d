/* rpoll, rselect and repoll_*. */
#include "base/clock.h"
#include "base/select.h"
#include "faces/rsocket/face.h"

int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	return int_or_errno(shunt_sock_poll(fds, nfds, duration_of_milliseconds(timeout)));
}

int repoll_create(int flags)
{
	return int_or_errno(shunt_sock_set_open(flags));
}

int repoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	return int_or_errno(shunt_sock_set_control(epfd, op, fd, event));
}

int repoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	return int_or_errno(shunt_sock_set_wait(epfd, events, maxevents, duration_of_milliseconds(timeout)));
}

static int poll_unmasked(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
	(void)mask;
	return shunt_sock_poll(fds, count, timeout);
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
	if (nfds < 0 || (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
		return int_or_errno(-EINVAL);
	uint64_t deadline = timeout ? deadline_after(duration_of(timeout->tv_sec, timeout->tv_usec)) : NEVER;
	int result =
		shunt_select_by(poll_unmasked, nfds, (fd_set *const[]){ readfds, writefds, exceptfds }, deadline, NULL);
	if (deadline != NEVER)
		*timeout = timeval_of(time_until(deadline));
	return int_or_errno(result);
}
