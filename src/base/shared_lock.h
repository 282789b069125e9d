/* A lock for short sections that never sleep, in memory shared by a process and its forked children (never with the
 * peer). It costs one atomic instruction, and survives its holder being killed. Starts as zeros. */
#pragma once

#include "base/process.h"
#include "base/sys.h"

struct shared_lock {
	_Atomic uint32_t holder; /* a thread id */
};

int shared_lock_contended(struct shared_lock *lock);

static inline bool shared_lock_try(struct shared_lock *lock)
{
	uint32_t nobody = 0;
	/* Acquire, paired with the release in shared_unlock: we see all that the last holder did. */
	return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, thread_id(), memory_order_acquire,
	                                               memory_order_relaxed);
}

/* 0 with the lock held. Without it: -EDEADLK if this is a signal handler that interrupted the holder, or -EOWNERDEAD
 * if the holder was killed, so that what the lock guards can never be trusted again. */
static inline int shared_lock(struct shared_lock *lock)
{
	return likely(shared_lock_try(lock)) ? 0 : shared_lock_contended(lock);
}

static inline void shared_unlock(struct shared_lock *lock)
{
	/* Release, paired with the acquire in shared_lock_try. */
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}
