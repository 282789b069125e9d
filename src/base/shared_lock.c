#include "base/shared_lock.h"

#include "base/spin.h"

/* The streak makes the heavy barrier a small share of the cost however two threads take turns. */
enum { STREAK_FOR_BIAS = 1024, BRIEF_SPIN = 50, ROUNDS_BETWEEN_CHECKS = 500 };

static void init(struct shared_lock *lock, const _Atomic uint32_t *generation)
{
	barrier_set_up_once();
	for (int i = 0; i < LOCK_BIAS_SLOTS; i++)
		lock->bias_slots[i].owner = NO_BIAS_OWNER;
	lock->bias_slot = lock->bias_slots;
	lock->generation = generation;
	lock->born = *generation;
}

void shared_lock_init(struct shared_lock *lock)
{
	process_has_shared_locks = true;
	init(lock, &fork_count);
}

void shared_lock_init_private(struct shared_lock *lock)
{
	static const _Atomic uint32_t endless = 1;
	init(lock, &endless);
}

/* Unlocking is a plain store and wakes nobody. `thread` is who keeps the word from being 0, or 0 if the word says. */
static int await_zero(_Atomic uint32_t *word, uint32_t thread)
{
	uint32_t value;
	/* Acquire, paired with the release in let_go or shared_leave_by_bias. */
	for (unsigned round = 1; (value = atomic_load_explicit(word, memory_order_acquire)) != 0; round++) {
		uint32_t culprit = thread ? thread : value;
		if (culprit == thread_id())
			return -EDEADLK;
		/* Read again after the check: a thread may let go and then exit. */
		if (round % ROUNDS_BETWEEN_CHECKS == 0 && task_is_dead(culprit) && *word == value)
			return -EOWNERDEAD;
		spin_back_off(round);
	}
	return 0;
}

static bool take(struct shared_lock *lock)
{
	uint32_t nobody = 0;
	/* Acquire, paired with the release in let_go. */
	return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, thread_id(), memory_order_acquire,
	                                               memory_order_relaxed);
}

static void let_go(struct shared_lock *lock)
{
	/* Release, paired with the acquire in take: the next holder sees all that we did. */
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

static void end_bias(struct shared_lock *lock)
{
	struct bias_slot *bias_slot = current_bias_slot(lock);
	lock->streak = 0;
	if (atomic_load_explicit(&bias_slot->bias, memory_order_relaxed) != 0) {
		bias_slot->bias = 0;
		barrier_heavy(); /* paired with the light one in shared_enter_by_bias */
	}
}

/* A thread that polls takes the lock again and again, so it gives way to any that has waited long. */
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

static int lock_ordinarily(struct shared_lock *lock, bool may_own_bias)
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
		/* A signal handler may have earned it since we looked, and the next would enter by it beside us.
		 * Relaxed: other threads look only after let_go. */
		atomic_store_explicit(&bias_slot->bias, 0, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst); /* paired with that handler's shared_enter_by_bias */
	} else if (bias_slot->owner != NO_BIAS_OWNER) {
		/* Only if there is one: end_bias also ends the streak by which this thread could earn it. */
		if (atomic_load_explicit(&bias_slot->bias, memory_order_relaxed))
			end_bias(lock);
		error = await_zero(&bias_slot->inside, bias_slot->owner);
	}
	if (error)
		let_go(lock);
	else
		lock->entered_by_bias = false;
	return error;
}

int shared_lock_slowly(struct shared_lock *lock)
{
	return lock_ordinarily(lock, true);
}

int shared_lock_unbiased(struct shared_lock *lock)
{
	if (!shared_enter_by_bias(lock))
		return lock_ordinarily(lock, false);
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
		let_go(lock);
		return false;
	}
	lock->entered_by_bias = false;
	return true;
}

/* This thread's, or else a free one, which becomes its own. NULL if there is neither. */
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
void shared_unlock_slowly(struct shared_lock *lock)
{
	bool has_earned = ++lock->streak >= STREAK_FOR_BIAS && lock->born == *lock->generation &&
	                  barriers_are_split() && !thread_is_service;
	struct bias_slot *bias_slot = has_earned ? take_bias_slot(lock) : NULL;
	if (bias_slot) {
		/* Relaxed: only this thread enters by them, and the others see them through let_go. */
		atomic_store_explicit(&lock->bias_slot, bias_slot, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst); /* paired with a handler's shared_enter_by_bias */
		atomic_store_explicit(&bias_slot->bias, lock->born, memory_order_relaxed);
	}
	let_go(lock);
}
