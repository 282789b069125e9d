/* The calls in which a program can wait for a socket, so that one case can try them all. The "multiplexers" are poll,
 * select and epoll. */
#pragma once

#include "support/task.h"

#include <stdint.h>

enum wait_kind { IN_POLL, IN_SELECT, IN_EPOLL, IN_RECV, IN_SPIN };

#define CASES_IN_MULTIPLEXERS(function)                                                                                \
	CASE_WITH(function, IN_POLL), CASE_WITH(function, IN_SELECT), CASE_WITH(function, IN_EPOLL)
#define CASES_IN_SLEEPS(function) CASES_IN_MULTIPLEXERS(function), CASE_WITH(function, IN_RECV)
#define CASES_IN_EVERY_WAIT(function) CASES_IN_SLEEPS(function), CASE_WITH(function, IN_SPIN)

/* Multiplexers only. Waits until any of fds is ready for POLLIN or POLLOUT. Gives a bit for each that is, 0 at the
 * time-out, or -1 with errno. */
int wait_for_any(enum wait_kind kind, const int *fds, int count, short event, int timeout_ms);
/* A call that waits without limit until a read would not block, and reads nothing. It gives 1, or -1 with errno. */
task_call *input_wait(enum wait_kind kind);
/* Multiplexers only. As input_wait, for room to write. */
task_call *room_wait(enum wait_kind kind);
/* Returns once another thread is in input_wait. */
struct task *start_input_wait(enum wait_kind kind, int fd);
/* Returns once another thread is in room_wait, on a connection that has just been filled. */
struct task *start_room_wait(enum wait_kind kind, int fd);

/* events_now returns what poll reports at once; await_events waits until poll reports something. */
short events_now(int fd, short events);
short await_events(int fd, short events);

int new_set(void);
/* Calls epoll_ctl with `fd` as the event's data, and returns its result. */
int control_set(int set, int operation, int fd, uint32_t events);
/* A new set that holds one descriptor. */
int set_watching(int fd, uint32_t events);
/* Waits for the set to report this descriptor alone, and gives its events. */
uint32_t await_report(int set, int fd);
void expect_no_report(int set);
