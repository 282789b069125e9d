/* A lock for short sections that never sleep, in memory shared by a process and its forked children (never with the
 * peer). It survives its holder being killed.
 *
 * An atomic instruction costs as much as the rest of a small send, so the lock is biased: a thread that has
 * had it to itself for a while enters with plain stores. Any other thread takes the bias away with a heavy
 * barrier. That reaches no other process, so a fork ends every bias for good. */
#pragma once

#include "base/barrier.h"
#include "base/process.h"
#include "base/sys.h"

/* Not 0, which is the cached id of a thread that has yet to learn its own. */
#define NO_BIAS_OWNER UINT32_MAX
/* So many threads can have the bias in turn, as when one connects and hands over to another. */
enum { LOCK_BIAS_SLOTS = 3 };

struct bias_slot {
	_Atomic uint32_t owner;  /* NO_BIAS_OWNER, and then never changes, so only one thread ever writes `inside` */
	_Atomic uint32_t inside; /* the favourite has entered by its bias, or is about to */
	_Atomic uint32_t bias;   /* holds while it equals *era */
};

struct shared_lock {
	_Atomic(struct bias_slot *) bias_slot; /* the only one that may have a bias; changed by an ordinary holder */
	const _Atomic uint32_t *generation;
	struct bias_slot bias_slots[LOCK_BIAS_SLOTS];
	_Atomic uint32_t holder;   /* the thread that entered the ordinary way */
	_Atomic uint32_t starving; /* threads that have waited past spinning */
	uint32_t born, last_user, streak;
	bool entered_by_bias;
};

/* On zeroed memory. */
void shared_lock_init(struct shared_lock *lock);
/* For one that no forked child will use, and whose bias can therefore outlive a fork. */
void shared_lock_init_private(struct shared_lock *lock);
/* As shared_lock, for a rare visitor that must not become the favourite. */
int shared_lock_unbiased(struct shared_lock *lock);
int shared_lock_slowly(struct shared_lock *lock);
void shared_unlock_slowly(struct shared_lock *lock);
/* For one that must not wait, and must not become the favourite. */
bool shared_lock_try(struct shared_lock *lock);

static inline struct bias_slot *current_bias_slot(struct shared_lock *lock)
{
	/* Relaxed: a holder has it from the last one, and any other finds no bias at a seat that is out of date. */
	return atomic_load_explicit(&lock->bias_slot, memory_order_relaxed);
}

/* Enters only by the bias. Leave with shared_leave_by_bias. */
static inline bool shared_enter_by_bias(struct shared_lock *lock)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	if (unlikely(atomic_load_explicit(&bias_slot->owner, memory_order_relaxed) != cached_thread_id ||
	             atomic_load_explicit(&bias_slot->inside, memory_order_relaxed)))
		return false;
	atomic_store_explicit(&bias_slot->inside, 1,
	                      memory_order_release); /* as when leaving, for the last time inside */
	/* Paired with the heavy barrier in end_bias and before a fork: they see us inside, or we see no bias. */
	barrier_light();
	if (likely(atomic_load_explicit(&bias_slot->bias, memory_order_relaxed) ==
	                   atomic_load_explicit(lock->generation, memory_order_relaxed) &&
	           barriers_are_split()))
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

/* 0 with the lock held. Without it: -EDEADLK if this is a signal handler that interrupted the holder, or -EOWNERDEAD
 * if the holder was killed, so that what the lock guards can never be trusted again. */
static inline int shared_lock(struct shared_lock *lock)
{
	if (!shared_enter_by_bias(lock))
		return shared_lock_slowly(lock);
	lock->entered_by_bias = true;
	return 0;
}

static inline void shared_unlock(struct shared_lock *lock)
{
	if (likely(lock->entered_by_bias))
		shared_leave_by_bias(lock);
	else
		shared_unlock_slowly(lock);
}
