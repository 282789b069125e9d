/* The program's epoll sets. A set with no socket over RDMA is waited on in the ordinary way. With the first such socket
 * it gets a shadow: a poll set of the stream core around the same kernel set. A doorbell is then added to the kernel
 * set, to wake the threads that are already waiting, so that they wait on the shadow instead. */
#include "core/plain_rdma/plain_rdma.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/own_fd.h"
#include "core/stream/poll_set.h"

#define NESTING "an epoll set that is itself polled or in another set"
/* The longest that the doorbell stays in a set. A waiter that was cancelled, or left by longjmp, is still counted, and
 * must not keep the doorbell there for ever. */
#define RINGING_MAX SECOND

static _Atomic int doorbell = -1; /* always readable */
static _Atomic uint64_t ringing_ends;

/* The doorbell's event data: the address of a private variable, which no event data of the program's can equal. */
static uint64_t doorbell_cookie(void)
{
	return (uintptr_t)&doorbell;
}

static bool has_ordinary_waiters(int set_fd)
{
	int fd = set_fd;
	for (const struct program_fd *entry; (entry = program_fd_find(fd));) {
		if (entry->ordinary_waiters > 0)
			return true;
		if ((fd = entry->next) == set_fd)
			break;
	}
	return false;
}

static int open_doorbell(void)
{
	static uint32_t epoch;
	if (epoch == process_epoch)
		return 0;
	int fd = own_fd_private(sys(SYS_eventfd2, 1, EFD_CLOEXEC));
	if (fd >= 0) {
		doorbell = fd;
		epoch = process_epoch;
	}
	return fd < 0 ? fd : 0;
}

int set_shadow(int set_fd)
{
	struct program_fd *entry = program_fd_find(set_fd);
	if (entry && entry->role != ROLE_SET)
		return -EINVAL;
	if (entry && (entry->shadow >= 0 || entry->is_nested))
		return entry->is_nested ? refuse_use(NESTING) : entry->shadow;
	int error = open_doorbell();
	if (error)
		return error;
	/* Check that an unknown descriptor is an epoll set: only a set gives ENOENT. */
	if (!entry && (error = sys_epoll_ctl(set_fd, EPOLL_CTL_DEL, doorbell, 0, 0)) != -ENOENT && error)
		return error;
	if (!entry && !(entry = program_fd_add(set_fd, ROLE_SET, -1)))
		return -ENOMEM;
	ordinary_stay_in_kernel(set_fd);
	int shadow = set_wrap(shadow_open(set_fd), true);
	if (shadow < 0)
		return shadow;
	/* Sequentially consistent, paired with the increment of ordinary_waiters in wait_once: either the waiter sees
	 * the shadow, or this thread sees the waiter. */
	for (struct program_fd *each = entry; each->shadow < 0; each = program_fd_find(each->next))
		each->shadow = shadow;
	if (has_ordinary_waiters(set_fd)) {
		ringing_ends = deadline_after(RINGING_MAX);
		sys_epoll_ctl(set_fd, EPOLL_CTL_ADD, doorbell, EPOLLIN, doorbell_cookie());
	}
	return shadow;
}

int set_mark_nested(int set_fd)
{
	control_lock();
	struct program_fd *entry = program_fd_find(set_fd);
	int error = entry && entry->shadow >= 0 ? refuse_use(NESTING) : 0;
	for (; entry && !error && !entry->is_nested; entry = program_fd_find(entry->next))
		entry->is_nested = true;
	control_unlock();
	shunt_plain_rdma_leave_all_to_kernel(NESTING);
	return error;
}

static void answer_doorbell(int set_fd)
{
	control_lock();
	if (!has_ordinary_waiters(set_fd) || time_until(ringing_ends) == 0)
		sys_epoll_ctl(set_fd, EPOLL_CTL_DEL, doorbell, 0, 0);
	control_unlock();
}

static int drop_our_events(int set_fd, struct epoll_event *events, int count)
{
	int kept = 0;
	for (int i = 0; i < count; i++)
		if (events[i].data.u64 == doorbell_cookie())
			answer_doorbell(set_fd);
		else if (!ordinary_owns_cookie(events[i].data.u64))
			events[kept++] = events[i];
	return kept;
}

static int wait_once(struct program_fd *entry, int set_fd, struct epoll_event *events, int room, uint64_t timeout,
                     const sigset_t *mask)
{
	if (entry->shadow < 0) {
		entry->ordinary_waiters++;
		int count = entry->shadow < 0 ? ordinary_set_wait(set_fd, events, room, timeout, mask) : NOT_OVER_RDMA;
		entry->ordinary_waiters--;
		if (count != NOT_OVER_RDMA)
			return count;
	}
	return set_wait(entry->shadow, events, room, timeout, mask);
}

int shunt_plain_rdma_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask)
{
	struct program_fd *entry = program_fd_find(set_fd);
	if (!entry || entry->role != ROLE_SET)
		return NOT_OVER_RDMA;
	/* The remaining time is in whole milliseconds, since a finer wait needs epoll_pwait2, which Linux lacks before
	 * 5.11. */
	for (uint64_t deadline = deadline_after(timeout);;
	     timeout = duration_of_milliseconds(milliseconds_until(deadline))) {
		int count = wait_once(entry, set_fd, events, room, timeout, mask);
		if (count <= 0 || (count = drop_our_events(set_fd, events, count)) > 0 || timeout == 0)
			return count;
	}
}
