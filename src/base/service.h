/* The service thread: a background thread that runs descriptor watches and timers. There is one in each process,
 * started at first need, asleep when idle, and never on the fast path.
 *
 * Callbacks run on it one at a time under the control lock, and must not sleep. They may be spurious. To free what a
 * callback uses, stop its watch or timer while holding the control lock. Otherwise these calls may be made under any
 * lock but a leaf. In a forked child no watch or timer is running until it is started again. */
#pragma once

#include "base/deadline_heap.h"
#include "base/process.h"

struct service_watch {
	void (*ready)(struct service_watch *watch, uint32_t events);
	int fd;
	_Atomic uint32_t epoch;
};

struct service_timer {
	void (*expired)(struct service_timer *timer);
	struct deadline_node due;
	_Atomic uint32_t epoch;
};

/* Starts or changes a watch for epoll events. A descriptor has one watch at most. Stop the watch before closing the
 * descriptor. */
int service_watch(struct service_watch *watch, int fd, uint32_t events);
void service_unwatch(struct service_watch *watch);

/* Starts or moves a timer, which fires once, to the millisecond. */
int service_timer_start(struct service_timer *timer, uint64_t deadline);
void service_timer_stop(struct service_timer *timer);

/* Sets the one callback that runs when the thread's credentials may have changed. */
void service_on_new_credentials(void (*callback)(void));

/* Whether a new watch or timer would start no thread. */
bool service_is_running(void);
/* Whether the thread exists at this moment. It takes no lock. */
bool service_has_thread(void);
/* Has the thread end, if it has no watch and no timer. The next watch or timer starts it again. */
void service_stop_if_idle(void);
/* Waits until a thread that was told to stop has exited. Do not hold the control lock. */
void service_await_exit(void);
/* Ends the thread and waits for that, but keeps its watches and timers. Do not hold the control lock. */
void service_suspend(void);
/* Ends a suspension. After the last, the watches and timers go to a new thread, which has the caller's rights. If no
 * thread can be made now, the next watch or timer tries again. */
void service_resume(void);

/* For a holder of the control lock: keeps the thread, if there is one, from touching any memory but its stack, and from
 * ending. False if it is still starting after `timeout` nanoseconds. Start no watch or timer until service_let_go. */
bool service_hold(uint64_t timeout);
void service_let_go(void);

/* Whether this thread is inside the pthread_create that starts the service thread. */
extern FAST_THREAD_LOCAL bool thread_starts_service;

static inline bool service_is_watching(const struct service_watch *watch)
{
	return atomic_load_explicit(&watch->epoch, memory_order_relaxed) == process_epoch;
}

static inline bool service_timer_is_running(const struct service_timer *timer)
{
	return atomic_load_explicit(&timer->epoch, memory_order_relaxed) == process_epoch;
}
