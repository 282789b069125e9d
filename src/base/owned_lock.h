/* A futex lock between this process's threads that records its holder, so that a signal handler never waits for its own
 * thread. Starts as zeros. */
#pragma once

#include "base/clock.h"
#include "base/process.h"
#include "base/sys.h"

#define OWNED_LOCK_WAITERS (UINT32_C(1) << 31)

struct owned_lock {
	_Atomic uint32_t word; /* the holder's id, perhaps with OWNED_LOCK_WAITERS */
};

bool owned_lock_slow_path(struct owned_lock *lock, uint64_t timeout);
void owned_lock_wake(struct owned_lock *lock);

static inline bool owned_lock_is_mine(const struct owned_lock *lock)
{
	return (atomic_load_explicit(&lock->word, memory_order_relaxed) & ~OWNED_LOCK_WAITERS) == thread_id();
}

/* Takes the lock. False if this thread holds it already, or after `timeout` nanoseconds. */
static inline bool owned_lock(struct owned_lock *lock, uint64_t timeout)
{
	uint32_t nobody = 0;
	/* Acquire, paired with the release in owned_unlock. */
	return likely(atomic_compare_exchange_strong_explicit(&lock->word, &nobody, thread_id(), memory_order_acquire,
	                                                      memory_order_relaxed)) ||
	       owned_lock_slow_path(lock, timeout);
}

static inline void owned_unlock(struct owned_lock *lock)
{
	/* Release, paired with the acquires in owned_lock and owned_lock_slow_path. */
	if (unlikely(atomic_exchange_explicit(&lock->word, 0, memory_order_release) & OWNED_LOCK_WAITERS))
		owned_lock_wake(lock);
}
