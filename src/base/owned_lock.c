#include "base/owned_lock.h"

#include <linux/futex.h>

#include "base/spin.h"

enum { BRIEF_SPIN = 100 };

bool owned_lock_slow_path(struct owned_lock *lock, uint64_t timeout)
{
	if (owned_lock_is_mine(lock))
		return false;
	struct timespec at;
	const struct timespec *deadline = timespec_or_null(deadline_after(timeout), &at);
	/* A thread that has slept cannot know whether others still sleep, so it takes the lock with the waiters bit
	 * set. */
	for (uint32_t round = 0, mine = thread_id();; round++) {
		uint32_t word = lock->word;
		if (!word && atomic_compare_exchange_strong(&lock->word, &word, mine)) /* paired with owned_unlock */
			return true;
		if (round < BRIEF_SPIN) {
			cpu_relax();
		} else if (atomic_compare_exchange_strong(&lock->word, &word, word | OWNED_LOCK_WAITERS)) {
			mine |= OWNED_LOCK_WAITERS;
			if (sys(SYS_futex, &lock->word, FUTEX_WAIT_BITSET_PRIVATE, word | OWNED_LOCK_WAITERS, deadline,
			        0, FUTEX_BITSET_MATCH_ANY) == -ETIMEDOUT)
				return false;
		}
	}
}

void owned_lock_wake(struct owned_lock *lock)
{
	sys(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}
