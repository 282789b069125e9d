#include "base/select.h"

#include <errno.h>
#include <limits.h>

#include "base/clock.h"
#include "base/interruption.h"
#include "base/pages.h"
#include "base/unwind.h"

/* For the read, write and exception sets: what to ask of poll, and which answers count. */
enum { SETS = SELECT_SETS, ON_STACK = 64 };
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

static int events_asked(fd_set *const sets[SETS], int fd)
{
	int events = 0;
	for (int i = 0; i < SETS; i++)
		if (sets[i] && (*word_of(sets[i], fd) & bit_of(fd)))
			events |= asks[i];
	return events;
}

bool select_has_fd(fd_set *const sets[SETS], int fd)
{
	return events_asked(sets, fd) != 0;
}

/* With no array it only counts. */
static nfds_t gather(int limit, fd_set *const sets[SETS], struct pollfd *fds)
{
	nfds_t count = 0;
	for (int fd = 0; fd < limit; fd++) {
		int events = events_asked(sets, fd);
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

static void scatter(const struct pollfd *fds, nfds_t count, fd_set *const sets[SETS])
{
	for (const struct pollfd *fd = fds; fd < fds + count; fd++)
		for (int i = 0, number = fd->fd < 0 ? ~fd->fd : fd->fd; i < SETS; i++)
			if (sets[i] && !is_in_set(fd, i))
				*word_of(sets[i], number) &= ~bit_of(number);
}

HAS_UNWIND int shunt_select_by(poll_function *poll_for, int limit, fd_set *const sets[SETS], uint64_t deadline,
                               const sigset_t *mask)
{
	struct pollfd few[ON_STACK];
	struct unwind unwind;
	const struct interruption since = interruption_begin();
	nfds_t count = gather(limit, sets, NULL);
	struct pollfd *fds = count <= ON_STACK ? few : scratch_take(count * sizeof *fds);
	int result;
	if (!fds)
		return -ENOMEM;
	unwind_begin(&unwind, scratch_give, fds == few ? NULL : fds);
	count = gather(limit, sets, fds);
	while ((result = poll_for(fds, count, time_until(deadline), mask)) > 0 &&
	       (result = count_ready(fds, count)) == 0) {
		if (interruption_came(since, false)) { /* the next poll would not know of it */
			result = -EINTR;
			break;
		}
	}
	if (result >= 0)
		scatter(fds, count, sets);
	unwind_end(&unwind);
	return result;
}
