#include "base/shared_lock.h"

#include "base/race_detector.h"
#include "base/spin.h"

/* A thread earns the bias by locking STREAK_FOR_BIAS times in a row. That keeps the heavy barrier a small share of the
 * cost, however two threads take turns. */
enum { STREAK_FOR_BIAS = 1024, BRIEF_SPIN = 50, ROUNDS_BETWEEN_CHECKS = 500 };

static void init(struct shared_lock *lock, const _Atomic uint32_t *generation)
{
	barrier_set_up_once();
	for (int i = 0; i < LOCK_BIAS_SLOTS; i++)
		lock->bias_slots[i].owner = NO_BIAS_OWNER;
	lock->bias_slot = lock->bias_slots;
	lock->generation = generation;
	lock->first_generation = *generation;
}

void shared_lock_init(struct shared_lock *lock)
{
	process_has_shared_locks = true;
	init(lock, &shared_bias_generation);
}

void shared_lock_init_private(struct shared_lock *lock)
{
	init(lock, &private_bias_generation);
}

/* Polls until *word is 0, since unlocking is a plain store and wakes nobody. `thread` is the thread being waited for,
 * or 0 if *word holds its id. */
static int await_zero(_Atomic uint32_t *word, uint32_t thread)
{
	uint32_t value;
	/* Acquire, paired with the release in release_holder or shared_leave_by_bias. */
	for (unsigned round = 1; (value = atomic_load_explicit(word, memory_order_acquire)) != 0; round++) {
		uint32_t blocker = thread ? thread : value;
		if (blocker == thread_id())
			return -EDEADLK;
		/* Read again after the check: a thread may unlock and then exit. */
		if (round % ROUNDS_BETWEEN_CHECKS == 0 && task_is_dead(blocker) && *word == value)
			return -EOWNERDEAD;
		spin_back_off(round);
	}
	return 0;
}

static bool take(struct shared_lock *lock)
{
	uint32_t nobody = 0;
	/* Acquire, paired with the release in release_holder. */
	return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, thread_id(), memory_order_acquire,
	                                               memory_order_relaxed);
}

static void release_holder(struct shared_lock *lock)
{
	/* Release, paired with the acquire in take(): the next holder sees all that we did. */
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

static void end_bias(struct shared_lock *lock)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	lock->streak = 0;
	if (atomic_load_explicit(&bias_slot->bias, memory_order_relaxed) != 0) {
		bias_slot->bias = 0;
		barrier_heavy(); /* paired with the light barrier in shared_enter_by_bias */
	}
}

/* A thread that polls takes the lock again and again, so it yields to any thread that has waited long. */
static int take_in_turn(struct shared_lock *lock)
{
	int error = 0;
	if (atomic_load_explicit(&lock->starving, memory_order_relaxed))
		sys(SYS_sched_yield);
	for (int round = 0; round < BRIEF_SPIN; round++, cpu_relax())
		if (atomic_load_explicit(&lock->holder, memory_order_relaxed) == 0 && take(lock))
			return 0;
	lock->starving++;
	while (!error && !take(lock))
		error = await_zero(&lock->holder, 0);
	lock->starving--;
	return error;
}

static int lock_without_bias(struct shared_lock *lock, bool may_own_bias)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	int error = bias_slot->owner == thread_id() && bias_slot->inside ? -EDEADLK : take_in_turn(lock);
	if (error)
		return error;
	bias_slot = current_bias_slot(lock);
	if (lock->last_user != thread_id() || !may_own_bias)
		lock->streak = 0;
	lock->last_user = thread_id();
	if (bias_slot->owner == thread_id()) {
		/* A signal handler may have earned the bias since we looked, and the next handler would enter by it
		 * while we hold the lock. Relaxed: other threads look only after release_holder. */
		atomic_store_explicit(&bias_slot->bias, 0, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst); /* paired with that handler's shared_enter_by_bias */
	} else if (bias_slot->owner != NO_BIAS_OWNER) {
		/* Only if there is a bias: end_bias also ends the streak by which this thread could earn it. */
		if (atomic_load_explicit(&bias_slot->bias, memory_order_relaxed))
			end_bias(lock);
		error = await_zero(&bias_slot->inside, bias_slot->owner);
	}
	if (error) {
		release_holder(lock);
		return error;
	}
	lock->entered_by_bias = false;
	race_detector_enter(lock);
	return 0;
}

int shared_lock_slow_path(struct shared_lock *lock)
{
	return lock_without_bias(lock, true);
}

int shared_lock_unbiased(struct shared_lock *lock)
{
	if (!shared_enter_by_bias(lock))
		return lock_without_bias(lock, false);
	lock->entered_by_bias = true;
	return 0;
}

bool shared_lock_try(struct shared_lock *lock)
{
	if (!take(lock))
		return false;
	end_bias(lock);
	/* Acquire, paired with the release in shared_leave_by_bias. */
	if (atomic_load_explicit(&current_bias_slot(lock)->inside, memory_order_acquire)) {
		release_holder(lock);
		return false;
	}
	lock->entered_by_bias = false;
	race_detector_enter(lock);
	return true;
}

/* This thread's bias slot, or else a free slot, which becomes this thread's. NULL if there is neither. */
static struct bias_slot *take_bias_slot(struct shared_lock *lock)
{
	for (struct bias_slot *bias_slot = lock->bias_slots; bias_slot < lock->bias_slots + LOCK_BIAS_SLOTS;
	     bias_slot++) {
		if (bias_slot->owner == NO_BIAS_OWNER)
			bias_slot->owner = thread_id();
		if (bias_slot->owner == thread_id())
			return bias_slot;
	}
	return NULL;
}

/* The bias is earned here rather than on entry, so that a signal handler cannot enter by it while its thread is inside.
 */
void shared_unlock_slow_path(struct shared_lock *lock)
{
	bool has_earned = ++lock->streak >= STREAK_FOR_BIAS && lock->first_generation == *lock->generation &&
	                  barriers_are_split() && !thread_is_service && !has_race_detector();
	struct bias_slot *bias_slot = has_earned ? take_bias_slot(lock) : NULL;
	if (bias_slot) {
		/* Relaxed: only this thread enters by this bias, and other threads see both stores through
		 * release_holder. */
		atomic_store_explicit(&lock->bias_slot, bias_slot, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst); /* paired with a handler's shared_enter_by_bias */
		atomic_store_explicit(&bias_slot->bias, lock->first_generation, memory_order_relaxed);
	}
	race_detector_leave(lock);
	release_holder(lock);
}
