/* rpoll, rselect and repoll_*. */
#include <limits.h>
#include <stdlib.h>

#include "base/clock.h"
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

/* For the read, write and exception sets: what to ask of poll, and which answers count. */
enum { SETS = 3, ON_STACK = 64 };
static const short asks[SETS] = { POLLIN, POLLOUT, POLLPRI };
static const short answers[SETS] = { POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI };

/* Not FD_ISSET and FD_SET, whose fortified forms abort on the larger sets that select allows. */
static unsigned long *word_of(fd_set *set, int fd)
{
	return (unsigned long *)(void *)set + fd / LONG_BIT;
}

static unsigned long bit_of(int fd)
{
	return 1UL << fd % LONG_BIT;
}

/* With no array it only counts. */
static nfds_t gather(int limit, fd_set *const sets[SETS], struct pollfd *fds)
{
	nfds_t count = 0;
	for (int fd = 0; fd < limit; fd++) {
		int events = 0;
		for (int i = 0; i < SETS; i++)
			if (sets[i] && (*word_of(sets[i], fd) & bit_of(fd)))
				events |= asks[i];
		if (events && fds)
			fds[count] = (struct pollfd){ .fd = fd, .events = (short)events };
		count += events != 0;
	}
	return count;
}

static bool is_in_set(const struct pollfd *fd, int set)
{
	return (fd->events & asks[set]) && (fd->revents & answers[set]);
}

/* poll reports a hang-up unasked, where select goes on waiting: such a descriptor is left out from then on. */
static int count_ready(struct pollfd *fds, nfds_t count)
{
	int ready = 0;
	for (struct pollfd *fd = fds; fd < fds + count; fd++) {
		int before = ready;
		if (fd->revents & POLLNVAL)
			return -EBADF;
		for (int i = 0; i < SETS; i++)
			ready += is_in_set(fd, i);
		if (fd->revents && ready == before)
			fd->fd = ~fd->fd;
	}
	return ready;
}

static int select_with(struct pollfd *fds, nfds_t count, fd_set *const sets[SETS], uint64_t deadline)
{
	int result;
	while ((result = shunt_sock_poll(fds, count, time_until(deadline))) > 0 &&
	       (result = count_ready(fds, count)) == 0)
		;
	for (const struct pollfd *fd = fds; result >= 0 && fd < fds + count; fd++)
		for (int i = 0, number = fd->fd < 0 ? ~fd->fd : fd->fd; i < SETS; i++)
			if (sets[i] && !is_in_set(fd, i))
				*word_of(sets[i], number) &= ~bit_of(number);
	return result;
}

static int select_until(int limit, fd_set *const sets[SETS], uint64_t deadline)
{
	struct pollfd few[ON_STACK];
	nfds_t count = gather(limit, sets, NULL);
	if (count <= ON_STACK)
		return select_with(few, gather(limit, sets, few), sets, deadline);
	struct pollfd *many = malloc(count * sizeof *many);
	int result;
	if (!many)
		return -ENOMEM;
	pthread_cleanup_push(free, many);
	result = select_with(many, gather(limit, sets, many), sets, deadline);
	pthread_cleanup_pop(true);
	return result;
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
	if (nfds < 0 || (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
		return int_or_errno(-EINVAL);
	uint64_t deadline = timeout ? deadline_after(duration_of(timeout->tv_sec, timeout->tv_usec)) : NEVER;
	int result = select_until(nfds, (fd_set *const[SETS]){ readfds, writefds, exceptfds }, deadline);
	if (deadline != NEVER)
		*timeout = timeval_of(time_until(deadline));
	return int_or_errno(result);
}
