/* The program's epoll sets. One with no carried member waits in the ordinary way. With the first it gets a twin, a poll
 * set of the stream core around the same kernel set, and a bell there fetches the threads that are already waiting. */
#include "core/carried/carried.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/own_fd.h"
#include "core/stream/poll_set.h"

#define NESTING "an epoll set that is itself polled or in another set"
/* A waiter that was cancelled, or left by longjmp, is still counted, and must not keep the bell ringing. */
#define RINGING_MAX SECOND

static _Atomic int bell = -1; /* always readable */
static _Atomic uint64_t ringing_ends;

/* No cookie of the program's can be the address of our variable. */
static uint64_t bell_cookie(void)
{
	return (uintptr_t)&bell;
}

static bool has_ordinary_waiters(int set_fd)
{
	int fd = set_fd;
	for (const struct name *name; (name = name_of(fd));) {
		if (name->ordinary_waiters > 0)
			return true;
		if ((fd = name->next) == set_fd)
			break;
	}
	return false;
}

static int open_bell(void)
{
	static uint32_t epoch;
	if (epoch == process_epoch)
		return 0;
	int fd = own_fd_private(sys(SYS_eventfd2, 1, EFD_CLOEXEC));
	if (fd >= 0) {
		bell = fd;
		epoch = process_epoch;
	}
	return fd < 0 ? fd : 0;
}

int set_twin(int set_fd)
{
	struct name *name = name_of(set_fd);
	if (name && name->role != ROLE_SET)
		return -EINVAL;
	if (name && (name->twin >= 0 || name->is_nested))
		return name->is_nested ? refuse_use(NESTING) : name->twin;
	int error = open_bell();
	if (error)
		return error;
	/* Only a set answers so. */
	if (!name && (error = sys_epoll_ctl(set_fd, EPOLL_CTL_DEL, bell, 0, 0)) != -ENOENT && error)
		return error;
	if (!name && !(name = name_enter(set_fd, ROLE_SET, -1)))
		return -ENOMEM;
	ordinary_stay_in_kernel(set_fd);
	int twin = set_open_around(twin_open(set_fd), true);
	if (twin < 0)
		return twin;
	/* Sequentially consistent, paired with the count in wait_once: either it sees the twin, or we see it. */
	for (struct name *each = name; each->twin < 0; each = name_of(each->next))
		each->twin = twin;
	if (has_ordinary_waiters(set_fd)) {
		ringing_ends = deadline_after(RINGING_MAX);
		sys_epoll_ctl(set_fd, EPOLL_CTL_ADD, bell, EPOLLIN, bell_cookie());
	}
	return twin;
}

int set_note_nesting(int set_fd)
{
	control_lock();
	struct name *name = name_of(set_fd);
	int error = name && name->twin >= 0 ? refuse_use(NESTING) : 0;
	for (; name && !error && !name->is_nested; name = name_of(name->next))
		name->is_nested = true;
	control_unlock();
	shunt_carried_leave_all_to_kernel(NESTING);
	return error;
}

static void answer_bell(int set_fd)
{
	control_lock();
	if (!has_ordinary_waiters(set_fd) || time_until(ringing_ends) == 0)
		sys_epoll_ctl(set_fd, EPOLL_CTL_DEL, bell, 0, 0);
	control_unlock();
}

static int drop_our_events(int set_fd, struct epoll_event *events, int count)
{
	int kept = 0;
	for (int i = 0; i < count; i++)
		if (events[i].data.u64 == bell_cookie())
			answer_bell(set_fd);
		else if (!ordinary_owns_cookie(events[i].data.u64))
			events[kept++] = events[i];
	return kept;
}

static int wait_once(struct name *name, int set_fd, struct epoll_event *events, int room, uint64_t timeout,
                     const sigset_t *mask)
{
	if (name->twin < 0) {
		name->ordinary_waiters++;
		int count = name->twin < 0 ? ordinary_set_wait(set_fd, events, room, timeout, mask) : NOT_CARRIED;
		name->ordinary_waiters--;
		if (count != NOT_CARRIED)
			return count;
	}
	return set_wait(name->twin, events, room, timeout, mask);
}

int shunt_carried_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask)
{
	struct name *name = name_of(set_fd);
	if (!name || name->role != ROLE_SET)
		return NOT_CARRIED;
	/* What is left is in whole milliseconds, since a finer wait takes a call that Linux lacks before 5.11. */
	for (uint64_t deadline = deadline_after(timeout);;
	     timeout = duration_of_milliseconds(milliseconds_until(deadline))) {
		int count = wait_once(name, set_fd, events, room, timeout, mask);
		if (count <= 0 || (count = drop_our_events(set_fd, events, count)) > 0 || timeout == 0)
			return count;
	}
}
