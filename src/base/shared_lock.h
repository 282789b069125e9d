/* The lock of links and rings: for short critical sections that never sleep, in memory shared by a process and its
 * forked children (never with the peer). It detects a holder that was killed.
 *
 * An atomic instruction costs as much as the rest of a small send, so the lock is biased: a thread that has had it to
 * itself for a while becomes the bias owner, and enters with plain stores. Any other thread revokes the bias with a
 * heavy barrier (base/barrier.h). That barrier reaches no other process, so a fork ends every bias permanently. */
#pragma once

#include "base/barrier.h"
#include "base/process.h"
#include "base/sys.h"

/* Not 0, which is the cached id of a thread that has yet to learn its own. */
#define NO_BIAS_OWNER UINT32_MAX
/* This many threads can own the bias in turn, as when one thread connects and hands over to another. */
enum { LOCK_BIAS_SLOTS = 3 };

struct bias_slot {
	_Atomic uint32_t owner;  /* NO_BIAS_OWNER or a thread id; set once, so only one thread writes `inside` */
	_Atomic uint32_t inside; /* the owner has entered by its bias, or is about to */
	_Atomic uint32_t bias;   /* the bias is valid while this equals *generation */
};

struct shared_lock {
	_Atomic(struct bias_slot *) bias_slot; /* the only slot that may have a bias; changed by `holder` */
	/* One of the two counts in base/barrier.h. */
	const _Atomic uint32_t *generation;
	struct bias_slot bias_slots[LOCK_BIAS_SLOTS];
	_Atomic uint32_t holder;   /* the thread that took the lock without a bias, or 0 */
	_Atomic uint32_t starving; /* threads that have waited past spinning */
	/* *generation at initialisation; the last thread to lock without a bias, and how often it has done so in a
	 * row. */
	uint32_t first_generation, last_user, streak;
	bool entered_by_bias;
};

/* Initialises a lock in zeroed memory. */
void shared_lock_init(struct shared_lock *lock);
/* Initialises a lock that no forked child will use, and whose bias can therefore outlive a fork. */
void shared_lock_init_private(struct shared_lock *lock);
/* As shared_lock, for an occasional user that must not become the bias owner. */
int shared_lock_unbiased(struct shared_lock *lock);
int shared_lock_slow_path(struct shared_lock *lock);
void shared_unlock_slow_path(struct shared_lock *lock);
/* Takes the lock if it is free, for a caller that must neither wait nor become the bias owner. False if it is held. */
bool shared_lock_try(struct shared_lock *lock);

static inline struct bias_slot *current_bias_slot(struct shared_lock *lock)
{
	/* Relaxed: a holder sees the previous holder's store by acquiring the lock, and any other thread finds no bias
	 * in a stale slot. */
	return atomic_load_explicit(&lock->bias_slot, memory_order_relaxed);
}

/* Takes the lock only if this thread has the bias, and else returns false. Leave with shared_leave_by_bias. */
static inline bool shared_enter_by_bias(struct shared_lock *lock)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	if (unlikely(atomic_load_explicit(&bias_slot->owner, memory_order_relaxed) != cached_thread_id ||
	             atomic_load_explicit(&bias_slot->inside, memory_order_relaxed)))
		return false;
	atomic_store_explicit(&bias_slot->inside, 1,
	                      memory_order_release); /* as in shared_leave_by_bias, for the previous use */
	/* Paired with the heavy barrier in end_bias and before a fork: the other thread sees us inside, or we see no
	 * bias. */
	barrier_light();
	if (likely(atomic_load_explicit(&bias_slot->bias, memory_order_relaxed) ==
	           atomic_load_explicit(lock->generation, memory_order_relaxed)))
		return true;
	atomic_store_explicit(&bias_slot->inside, 0, memory_order_release);
	return false;
}

static inline void shared_leave_by_bias(struct shared_lock *lock)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	/* Release, paired with the acquires in shared_lock.c: the next holder sees all that we did. */
	atomic_store_explicit(&bias_slot->inside, 0, memory_order_release);
}

/* Returns 0 with the lock held. Otherwise -EDEADLK if this is a signal handler that interrupted the holder, or
 * -EOWNERDEAD if the holder was killed, after which what the lock guards can never be trusted. */
static inline int shared_lock(struct shared_lock *lock)
{
	if (!shared_enter_by_bias(lock))
		return shared_lock_slow_path(lock);
	lock->entered_by_bias = true;
	return 0;
}

static inline void shared_unlock(struct shared_lock *lock)
{
	if (likely(lock->entered_by_bias))
		shared_leave_by_bias(lock);
	else
		shared_unlock_slow_path(lock);
}
