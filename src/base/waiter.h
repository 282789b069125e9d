/* An epoll set with an eventfd: a thread sleeps here until a descriptor has an event, or another thread kicks it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#define WAITER_KICKED UINT64_MAX /* the epoll data of a kick's event */

struct waiter {
	int epoll_fd, kick_fd; /* private descriptors */
	uint32_t epoch;        /* 0 while closed */
};

/* Whether this process opened the waiter: a forked child must open its own. A waiter of zeros is not open. */
bool waiter_is_open(const struct waiter *waiter);
int waiter_open(struct waiter *waiter);
void waiter_close(struct waiter *waiter);

/* Ends the present sleep, or else the next. */
void waiter_kick(struct waiter *waiter);
/* A cancellation point. Returns the number of events, 0 at the deadline, or -EINTR. */
int waiter_sleep(struct waiter *waiter, struct epoll_event *events, int room, uint64_t deadline);
