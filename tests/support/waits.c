#include "support/waits.h"

#include "support/calls.h"
#include "support/check.h"
#include "support/child.h"
#include "support/environment.h"
#include "support/runner.h"

#include <sched.h>

enum { WAIT_FDS_MAX = 8 };

static int by_poll(const int *fds, int count, short event, int timeout_ms)
{
	struct pollfd polled[WAIT_FDS_MAX];
	for (int i = 0; i < count; i++)
		polled[i] = (struct pollfd){ .fd = fds[i], .events = event, .revents = -1 };
	int ready = net.poll(polled, (nfds_t)count, timeout_ms), bits = 0;
	if (ready < 0)
		return -1;
	for (int i = 0; i < count; i++)
		bits |= (polled[i].revents != 0) << i;
	assert_int_equal(ready, __builtin_popcount(bits));
	return bits;
}

static int by_select(const int *fds, int count, short event, int timeout_ms)
{
	fd_set selected, *set = &selected;
	int end = 0, bits = 0;
	FD_ZERO(set);
	for (int i = 0; i < count; i++) {
		assert_in_range(fds[i], 0, FD_SETSIZE - 1);
		FD_SET(fds[i], set);
		end = fds[i] < end ? end : fds[i] + 1;
	}
	struct timeval limit = { .tv_sec = timeout_ms / 1000, .tv_usec = timeout_ms % 1000 * 1000L };
	int ready = net.select(end, event == POLLIN ? set : NULL, event == POLLOUT ? set : NULL, NULL,
	                       timeout_ms < 0 ? NULL : &limit);
	if (ready < 0)
		return -1;
	for (int i = 0; i < count; i++)
		bits |= (FD_ISSET(fds[i], set) != 0) << i;
	assert_int_equal(ready, __builtin_popcount(bits));
	return bits;
}

static int by_epoll(const int *fds, int count, short event, int timeout_ms)
{
	struct epoll_event reports[WAIT_FDS_MAX];
	int set = new_set(), bits = 0;
	for (int i = 0; i < count; i++) {
		struct epoll_event wanted = { .events = (uint32_t)event, .data.u32 = (uint32_t)i };
		assert_ok(net.epoll_ctl(set, EPOLL_CTL_ADD, fds[i], &wanted));
	}
	int ready = net.epoll_wait(set, reports, WAIT_FDS_MAX, timeout_ms), error = errno;
	assert_ok(net.close(set));
	errno = error;
	if (ready < 0)
		return -1;
	for (int i = 0; i < ready; i++)
		bits |= 1 << reports[i].data.u32;
	assert_int_equal(ready, __builtin_popcount(bits));
	return bits;
}

int wait_for_any(enum wait_kind kind, const int *fds, int count, short event, int timeout_ms)
{
	static __typeof__(by_poll) *const functions[] = {
		[IN_POLL] = by_poll, [IN_SELECT] = by_select, [IN_EPOLL] = by_epoll
	};
	assert_in_range(kind, IN_POLL, IN_EPOLL);
	assert_in_range(count, 0, WAIT_FDS_MAX);
	return functions[kind](fds, count, event, timeout_ms);
}

#define DEFINE_WAIT(name, kind, event)                                                                                 \
	static long name(int fd)                                                                                       \
	{                                                                                                              \
		return wait_for_any(kind, &fd, 1, event, -1);                                                          \
	}

DEFINE_WAIT(poll_input, IN_POLL, POLLIN)
DEFINE_WAIT(select_input, IN_SELECT, POLLIN)
DEFINE_WAIT(epoll_input, IN_EPOLL, POLLIN)
DEFINE_WAIT(poll_room, IN_POLL, POLLOUT)
DEFINE_WAIT(select_room, IN_SELECT, POLLOUT)
DEFINE_WAIT(epoll_room, IN_EPOLL, POLLOUT)

static long peek(int fd, int flags)
{
	char byte;
	return net.recv(fd, &byte, 1, MSG_PEEK | flags) >= 0 || errno == ECONNRESET ? 1 : -1;
}

static long recv_input(int fd)
{
	return peek(fd, 0);
}

static long spin_input(int fd)
{
	long result;
	while ((result = peek(fd, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
		sched_yield();
	return result;
}

task_call *input_wait(enum wait_kind kind)
{
	static task_call *const calls[] = { poll_input, select_input, epoll_input, recv_input, spin_input };
	return calls[kind];
}

task_call *room_wait(enum wait_kind kind)
{
	static task_call *const calls[] = { poll_room, select_room, epoll_room };
	assert_in_range(kind, IN_POLL, IN_EPOLL);
	return calls[kind];
}

struct task *start_input_wait(enum wait_kind kind, int fd)
{
	return (kind == IN_SPIN ? start_task : start_blocked)(input_wait(kind), fd);
}

struct task *start_room_wait(enum wait_kind kind, int fd)
{
	struct task *task = start_task(room_wait(kind), fd);
	/* A full ring soon returns to TCP, whose buffers may hold more. */
	if (on_preload() && !task_blocks(task)) {
		finish_task(task);
		mark_inconclusive();
		exit_child();
	}
	await_blocked(task);
	return task;
}

static short poll_one(int fd, short events, int timeout_ms)
{
	struct pollfd entry = { .fd = fd, .events = events };
	int ready = assert_ok(net.poll(&entry, 1, timeout_ms));
	assert_int_equal(ready, entry.revents != 0);
	return entry.revents;
}

short events_now(int fd, short events)
{
	return poll_one(fd, events, 0);
}

short await_events(int fd, short events)
{
	short reported = poll_one(fd, events, wait_limit_ms());
	if (!reported)
		fail_msg("poll never reported %#x", events);
	return reported;
}

int new_set(void)
{
	return assert_ok(net.epoll_create(0));
}

int control_set(int set, int operation, int fd, uint32_t events)
{
	return net.epoll_ctl(set, operation, fd, &(struct epoll_event){ .events = events, .data.fd = fd });
}

int set_watching(int fd, uint32_t events)
{
	int set = new_set();
	assert_ok(control_set(set, EPOLL_CTL_ADD, fd, events));
	return set;
}

uint32_t await_report(int set, int fd)
{
	struct epoll_event reports[WAIT_FDS_MAX];
	assert_int_equal(assert_ok(net.epoll_wait(set, reports, WAIT_FDS_MAX, wait_limit_ms())), 1);
	assert_int_equal(reports[0].data.fd, fd);
	return reports[0].events;
}

void expect_no_report(int set)
{
	struct epoll_event reports[WAIT_FDS_MAX];
	if (assert_ok(net.epoll_wait(set, reports, WAIT_FDS_MAX, 0)) > 0)
		fail_msg("unexpected events %#x for descriptor %d", reports[0].events, reports[0].data.fd);
}
