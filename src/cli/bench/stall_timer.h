/* The stall timer of a test's retry loop. The loop ticks the timer after each try that made no progress. Every so many
 * ticks the timer pauses: it checks for a stop signal, may yield the CPU, and fails the wait after STALL_LIMIT_S. */
#pragma once

#include "cli/bench/kind.h"

/* How often a retry loop pauses, and whether it then yields. */
struct spin_policy {
	unsigned tries_per_pause; /* a power of two; a pause reads the clock */
	bool yields;              /* calls sched_yield in each pause */
};
/* Yields after every try. For an end that shares its CPU with the thread that it waits for. */
#define SPIN_POLICY_YIELD ((struct spin_policy){ .tries_per_pause = 1, .yields = true })

/* The state of one wait. Initialise it to zero. */
struct stall_timer {
	uint64_t tries, first_pause_ns, waited_ns;
};

/* Chooses the policy from the wait mode and the CPUs of the two ends. */
struct spin_policy spin_policy_of(const struct benchmark *benchmark);

/* Pauses now. Fails if stop_signal is set, or STALL_LIMIT_S after the first pause. */
int stall_timer_pause(struct stall_timer *timer, struct spin_policy policy);
/* Call after each try that made no progress. Pauses as the policy says, and fails if the pause does. */
static inline int stall_timer_tick(struct stall_timer *timer, struct spin_policy policy)
{
	return ++timer->tries & (policy.tries_per_pause - 1) ? 0 : stall_timer_pause(timer, policy);
}

/* Restarts the stall limit after progress. The count of tries is kept, so pauses stay evenly spaced. */
static inline void stall_timer_reset(struct stall_timer *timer)
{
	timer->first_pause_ns = timer->waited_ns = 0;
}

/* Whether a wait on memory has gone on for so long that it should ask the library if the other end is still there. */
static inline bool stall_timer_is_overdue(const struct stall_timer *timer)
{
	return timer->waited_ns > 100 * NS_PER_MS;
}

/* Set the problem (the other end is silent, or has closed the connection) and return FAILED. */
int fail_peer_silent(void);
int fail_peer_closed(void);
