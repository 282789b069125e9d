/* Where one thread sleeps in poll: a waiter that remembers which bells it already listens to. */
#pragma once

#include "base/waiter.h"
#include "core/stream/sock.h"

struct thread_waiter {
	struct waiter waiter;
	struct doorbell *doorbells; /* by descriptor */
	size_t capacity;
	uint64_t round;
};

/* The calling thread's, opened at first need and closed when the thread ends. Each call begins a round. */
int thread_waiter_begin(struct thread_waiter **out);
int thread_waiter_listen(struct thread_waiter *waiter, const struct sock *sock, struct wait_source source);
/* As waiter_sleep. Stops listening to bells that ring for other threads and were not asked for in this round. */
int thread_waiter_sleep(struct thread_waiter *waiter, uint64_t deadline);
