/* The epoll set in which one thread sleeps during poll (poll.c). It remembers which doorbells are registered, so that a
 * repeated poll of the same sockets need not register them again. */
#pragma once

#include "base/waiter.h"
#include "core/stream/sock.h"

struct thread_waiter {
	struct waiter waiter;
	struct doorbell *doorbells; /* by descriptor */
	size_t capacity;
	uint64_t round;
};

/* Gives the calling thread's waiter, which is opened at first use and closed when the thread ends. Each call begins a
 * new round. Returns 0 or -ENOMEM. */
int thread_waiter_begin(struct thread_waiter **out);
/* Registers the socket's doorbell for this round. Returns 0 or -ENOMEM. */
int thread_waiter_listen(struct thread_waiter *waiter, const struct sock *sock, struct wait_source source);
/* As waiter_sleep. Also unregisters any doorbell that fires but was not asked for in this round, since it is ringing
 * for other threads. */
int thread_waiter_sleep(struct thread_waiter *waiter, uint64_t deadline);
