#include "base/shared_lock.h"

#include "base/spin.h"

/* The streak makes the heavy barrier a small share of the cost however two threads take turns. */
enum { STREAK_FOR_BIAS = 1024, BRIEF_SPIN = 50, ROUNDS_BETWEEN_CHECKS = 500 };

void shared_lock_init(struct shared_lock *lock)
{
	process_has_shared_locks = true;
	lock->era = &fork_count;
	lock->born = fork_count;
}

void shared_lock_init_private(struct shared_lock *lock)
{
	static const _Atomic uint32_t endless = 1;
	lock->era = &endless;
	lock->born = endless;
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
		spin_stand_back(round);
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
	lock->streak = 0;
	if (atomic_load_explicit(&lock->bias, memory_order_relaxed) != 0) {
		lock->bias = 0;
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

static int lock_ordinarily(struct shared_lock *lock, bool may_be_favourite)
{
	int error = lock->favourite == thread_id() && lock->inside ? -EDEADLK : take_in_turn(lock);
	if (error)
		return error;
	if (lock->last_user != thread_id() || !may_be_favourite)
		lock->streak = 0;
	lock->last_user = thread_id();
	if (lock->favourite == thread_id()) {
		/* A signal handler may have earned it since we looked, and the next would enter by it beside us.
		 * Relaxed: other threads look only after let_go. */
		atomic_store_explicit(&lock->bias, 0, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst); /* paired with that handler's shared_enter_by_bias */
	} else if (lock->favourite) {
		end_bias(lock);
		error = await_zero(&lock->inside, lock->favourite);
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

int shared_lock_as_guest(struct shared_lock *lock)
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
	if (atomic_load_explicit(&lock->inside, memory_order_acquire)) {
		let_go(lock);
		return false;
	}
	lock->entered_by_bias = false;
	return true;
}

/* Here rather than on entry, so that a signal handler cannot enter by the bias while its thread is inside. */
void shared_unlock_slowly(struct shared_lock *lock)
{
	if (++lock->streak >= STREAK_FOR_BIAS && lock->born == *lock->era && barriers_are_split()) {
		if (!lock->favourite && !thread_is_service)
			lock->favourite = thread_id();
		/* Relaxed: only this thread enters by it, and the others see it through let_go. */
		if (lock->favourite == thread_id())
			atomic_store_explicit(&lock->bias, lock->born, memory_order_relaxed);
	}
	let_go(lock);
}
