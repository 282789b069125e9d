#include "base/barrier.h"

#include <linux/membarrier.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/sandbox.h"
#include "base/spin.h"
#include "base/sys.h"

/* Outlasts a scheduler tick, whose interrupt is a barrier on every running thread. */
#define SETTLING_TIME (20 * MILLISECOND)
/* Several times what a processor takes to write out a full buffer of stores that all miss its cache. */
#define DRAINING_TIME (25 * MICROSECOND)

atomic_bool barrier_can_split;
/* Stored before barrier_can_split, so that whoever may meet a light barrier finds it set. */
static atomic_bool registered;

void barrier_set_up(void)
{
	registered = sandbox_allows(SYS_membarrier) &&
	             sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
	             sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
	barrier_can_split = registered;
}

void barrier_set_up_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, barrier_set_up);
}

/* True if a seccomp filter has come since the registration. We then stop relying on the call. */
static bool fails_to_interrupt(int command)
{
	if (!registered || (sandbox_allows(SYS_membarrier) && sys(SYS_membarrier, command) == 0))
		return false;
	barrier_can_split = false;
	return true;
}

static void nap_until(uint64_t deadline)
{
	for (struct timespec nap = { .tv_nsec = MILLISECOND }; clock_now() < deadline;)
		sys(SYS_nanosleep, &nap);
}

void barrier_heavy(void)
{
	static _Atomic uint64_t settled_at;
	uint64_t unset = 0;
	if (!fails_to_interrupt(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	/* One wait serves for good, since our threads use no light barrier after it. */
	atomic_compare_exchange_strong(&settled_at, &unset, deadline_after(SETTLING_TIME));
	nap_until(settled_at);
}

void barrier_heavy_for_peers(void)
{
	uint64_t drained_at = deadline_after(DRAINING_TIME);
	/* Every time, since a peer knows nothing of the refusal and goes on with its light barriers. */
	if (fails_to_interrupt(MEMBARRIER_CMD_GLOBAL_EXPEDITED))
		nap_until(deadline_after(SETTLING_TIME));
	/* Linux can skip a peer's processor and still report success. It goes by a note on each processor, which it
	 * renews only on a change of address space. So one that the peer left idle before it registered, and has had to
	 * itself since, is not interrupted (membarrier_switch_mm). The private command uses no such note. */
	while (clock_now() < drained_at)
		cpu_relax();
}
