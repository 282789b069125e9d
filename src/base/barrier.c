#include "base/barrier.h"

#include <linux/membarrier.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/sandbox.h"
#include "base/spin.h"
#include "base/sys.h"

/* Outlasts a scheduler tick, whose interrupt is a barrier on every running thread. */
#define TICK_WAIT_TIME (20 * MILLISECOND)
/* Several times what a processor takes to write out a full buffer of stores that all miss its cache. */
#define STORE_DRAIN_TIME (25 * MICROSECOND)

atomic_bool barrier_can_split;
_Atomic uint32_t shared_bias_generation = 1, private_bias_generation = 1;
/* Stored before barrier_can_split, so that whoever may meet a light barrier finds it set. */
static atomic_bool registered;

/* Every caller raises the counts itself, since it goes on to rely on that. */
static void stop_splitting(void)
{
	barrier_can_split = false;
	shared_bias_generation++;
	private_bias_generation++;
}

void barrier_set_up(void)
{
	registered = sandbox_allows(SYS_membarrier) &&
	             sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
	             sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0;
	if (registered)
		barrier_can_split = true;
	else
		stop_splitting();
}

void barrier_set_up_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, barrier_set_up);
}

/* Calls membarrier. True if a seccomp filter installed since the registration refuses it; barriers are then no longer
 * split. */
static bool membarrier_is_refused(int command)
{
	if (!registered || (sandbox_allows(SYS_membarrier) && sys(SYS_membarrier, command) == 0))
		return false;
	stop_splitting();
	return true;
}

static void sleep_until(uint64_t deadline)
{
	for (struct timespec interval = { .tv_nsec = MILLISECOND }; clock_now() < deadline;)
		sys(SYS_nanosleep, &interval);
}

void barrier_heavy(void)
{
	static _Atomic uint64_t tick_passed_at;
	uint64_t unset = 0;
	if (!membarrier_is_refused(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	/* Only the first refusal waits for a tick, since this process's threads use no light barrier afterwards. */
	atomic_compare_exchange_strong(&tick_passed_at, &unset, deadline_after(TICK_WAIT_TIME));
	sleep_until(tick_passed_at);
}

void barrier_heavy_for_peers(void)
{
	uint64_t drained_at = deadline_after(STORE_DRAIN_TIME);
	/* Wait for a tick at every refusal, since a peer knows nothing of it and goes on with its light barriers. */
	if (membarrier_is_refused(MEMBARRIER_CMD_GLOBAL_EXPEDITED))
		sleep_until(deadline_after(TICK_WAIT_TIME));
	/* Linux can skip a peer's processor and still report success, so also wait for store buffers to drain. The
	 * kernel goes by a flag on each processor, which it updates only on a change of address space
	 * (membarrier_switch_mm). A processor that the peer left idle before it registered, and has had to itself
	 * since, is therefore not interrupted. The private command uses no such flag. */
	while (clock_now() < drained_at)
		cpu_relax();
}
