#include "base/barrier.h"

#include <linux/membarrier.h>

#include "base/clock.h"
#include "base/sys.h"

atomic_bool barrier_can_split;
static bool registered;

void barrier_set_up(void)
{
	registered = sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
	             sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
	barrier_can_split = registered;
}

static void interrupt_threads(int command)
{
	if (!registered || sys(SYS_membarrier, command) == 0)
		return;
	/* A seccomp filter has come since. Stop relying on the call, and meanwhile wait out a scheduler tick, whose
	 * interrupt is a barrier on every running thread. */
	static _Atomic uint64_t settled_at;
	uint64_t unset = 0;
	barrier_can_split = false;
	atomic_compare_exchange_strong(&settled_at, &unset, deadline_after(20 * MILLISECOND));
	for (struct timespec nap = { .tv_nsec = MILLISECOND }; clock_now() < settled_at;)
		sys(SYS_nanosleep, &nap);
}

void barrier_heavy(void)
{
	interrupt_threads(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void barrier_heavy_for_peers(void)
{
	interrupt_threads(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}
