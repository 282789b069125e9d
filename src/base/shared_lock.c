#include "base/shared_lock.h"

#include "base/clock.h"
#include "base/spin.h"

/* Unlocking is a plain store and wakes nobody, so a waiter spins, then yields, then naps. */
enum { SPINS = 200, YIELDS = SPINS + 20, NAPS_BETWEEN_CHECKS = 500, NAP_NS = 50000 };

static bool thread_is_dead(uint32_t id)
{
	if (sys(SYS_kill, id, 0) == -ESRCH)
		return true;
	/* kill finds a process that nobody has reaped yet, and the one who would may be this thread. */
	int fd = sys(SYS_pidfd_open, id);
	bool exited = fd >= 0 && (sys_poll_now(fd, POLLIN) & POLLIN);
	sys_close(fd);
	return exited;
}

static void stand_back(unsigned round)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };
	if (round < SPINS)
		cpu_relax();
	else if (round < YIELDS)
		sys(SYS_sched_yield);
	else
		sys(SYS_nanosleep, &nap);
}

int shared_lock_contended(struct shared_lock *lock)
{
	for (unsigned round = 1;; round++) {
		uint32_t holder = atomic_load_explicit(&lock->holder, memory_order_relaxed);
		if (holder == 0 && shared_lock_try(lock))
			return 0;
		if (holder == thread_id())
			return -EDEADLK;
		/* Read again after the check: a thread may let go and then exit. */
		if (holder != 0 && round % NAPS_BETWEEN_CHECKS == 0 && thread_is_dead(holder) && lock->holder == holder)
			return -EOWNERDEAD;
		stand_back(round);
	}
}
