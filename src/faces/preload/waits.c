/* select, poll and epoll. */
#include "faces/preload/face.h"

#include "base/clock.h"
#include "base/select.h"

static bool is_valid(const struct timespec *timeout)
{
	return !timeout || (timeout->tv_sec >= 0 && (unsigned long)timeout->tv_nsec < SECOND);
}

static uint64_t duration_or_never(const struct timespec *timeout)
{
	return timeout ? duration_of_timespec(timeout) : NEVER;
}

INTERPOSE int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return OURS_OR(route_poll(BY_POLL, fds, count, duration_of_milliseconds(timeout), NULL),
	               NEXT(poll)(fds, count, timeout));
}

INTERPOSE int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	return OURS_OR(is_valid(timeout) ? route_poll(BY_PPOLL, fds, count, duration_or_never(timeout), mask)
	                                 : NOT_OURS,
	               NEXT(ppoll)(fds, count, timeout, mask));
}

INTERPOSE int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room)
{
	if (room / sizeof *fds < count)
		__chk_fail();
	return poll(fds, count, timeout);
}

INTERPOSE int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask,
                          size_t room)
{
	if (room / sizeof *fds < count)
		__chk_fail();
	return ppoll(fds, count, timeout, mask);
}

/* poll refuses more entries than the process may have descriptors, which select does not. False if a socket cannot be
 * left to the kernel. */
static bool leave_selected_to_kernel(const struct pollfd *fds, nfds_t count)
{
	for (nfds_t i = 0; i < count; i++)
		if (!leave_to_kernel(fds[i].fd, DISABLED_UNUSUAL_CALL, "select beyond the limit on descriptors"))
			return false;
	return true;
}

static int poll_for_select(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
	struct timespec time;
	int ready = ppoll(fds, count, timespec_or_null(timeout, &time), mask);
	if (ready < 0 && errno == EINVAL && leave_selected_to_kernel(fds, count))
		return NOT_OURS;
	return ready < 0 ? -errno : ready;
}

INTERPOSE int select(int limit, fd_set *readable, fd_set *writable, fd_set *exceptional, struct timeval *timeout)
{
	fd_set *const sets[] = { readable, writable, exceptional };
	int result = NOT_OURS;
	if (route_selects(&limit, sets) && (!timeout || (timeout->tv_sec >= 0 && timeout->tv_usec >= 0))) {
		uint64_t deadline = timeout ? deadline_after(duration_of(timeout->tv_sec, timeout->tv_usec)) : NEVER;
		result = shunt_select_by(poll_for_select, limit, sets, deadline, NULL);
		if (deadline != NEVER)
			*timeout = timeval_of(time_until(deadline));
	}
	return OURS_OR(result, NEXT(select)(limit, readable, writable, exceptional, timeout));
}

INTERPOSE int pselect(int limit, fd_set *readable, fd_set *writable, fd_set *exceptional,
                      const struct timespec *timeout, const sigset_t *mask)
{
	fd_set *const sets[] = { readable, writable, exceptional };
	int result = NOT_OURS;
	if (route_selects(&limit, sets) && is_valid(timeout))
		result =
			shunt_select_by(poll_for_select, limit, sets, deadline_after(duration_or_never(timeout)), mask);
	return OURS_OR(result, NEXT(pselect)(limit, readable, writable, exceptional, timeout, mask));
}

static int note_set(int fd)
{
	if (fd >= 0)
		route_set_made(fd);
	return fd;
}

INTERPOSE int epoll_create(int size)
{
	return note_set(WITH_ROOM(NEXT(epoll_create)(size), -1));
}

INTERPOSE int epoll_create1(int flags)
{
	return note_set(WITH_ROOM(NEXT(epoll_create1)(flags), -1));
}

INTERPOSE HOT int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
	return OURS_OR(route_epoll_control(set, operation, fd, event), NEXT(epoll_ctl)(set, operation, fd, event));
}

INTERPOSE HOT int epoll_wait(int set, struct epoll_event *events, int room, int timeout)
{
	return OURS_OR(route_epoll_wait(BY_EPOLL_WAIT, set, events, room, duration_of_milliseconds(timeout), NULL),
	               NEXT(epoll_wait)(set, events, room, timeout));
}

INTERPOSE HOT int epoll_pwait(int set, struct epoll_event *events, int room, int timeout, const sigset_t *mask)
{
	return OURS_OR(route_epoll_wait(BY_EPOLL_PWAIT, set, events, room, duration_of_milliseconds(timeout), mask),
	               NEXT(epoll_pwait)(set, events, room, timeout, mask));
}

INTERPOSE int epoll_pwait2(int set, struct epoll_event *events, int room, const struct timespec *timeout,
                           const sigset_t *mask)
{
	return OURS_OR(is_valid(timeout)
	                       ? route_epoll_wait(BY_EPOLL_PWAIT2, set, events, room, duration_or_never(timeout), mask)
	                       : NOT_OURS,
	               NEXT(epoll_pwait2)(set, events, room, timeout, mask));
}
