/* Tells a call that waits outside the kernel that a signal handler has run in its thread, so that it can end with EINTR
 * as a sleeping system call would. The counts move only where the preload interposes sigaction. */
#pragma once

#include "base/process.h"
#include "base/sys.h"

/* Only the thread itself and its handlers use these counts, so relaxed accesses are enough. */
struct handler_counts {
	_Atomic uint32_t all, without_restart;
	_Atomic int last_signal;
};
extern FAST_THREAD_LOCAL struct handler_counts thread_handlers;

/* The counts as they were when a call began. */
struct interruption {
	uint32_t all, without_restart;
};

static inline struct interruption interruption_begin(void)
{
	return (struct interruption){ atomic_load_explicit(&thread_handlers.all, memory_order_relaxed),
		                      atomic_load_explicit(&thread_handlers.without_restart, memory_order_relaxed) };
}

/* Whether a handler has run since the counts were taken. With `restarts`, for a call that the kernel would restart, a
 * handler that has SA_RESTART does not count. */
static inline bool interruption_came(struct interruption since, bool restarts)
{
	struct interruption now = interruption_begin();
	return restarts ? now.without_restart != since.without_restart : now.all != since.all;
}

/* As sys_call_cancellable, but -EINTR if interruption_came holds at any moment before the kernel is entered. */
long sys_call_interruptible(struct interruption since, bool restarts, long number, long a, long b, long c, long d,
                            long e, long f);
#define sys_wait_since(since, restarts, ...)                                                                           \
	sys_narrow(sys_call_interruptible(since, restarts, SYS_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)))

/* Whether this thread may be inside a signal handler. `mask` is the thread's signal mask outside shunt. */
bool thread_may_be_in_handler(const sigset_t *mask);
