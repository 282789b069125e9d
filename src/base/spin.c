#include "base/spin.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/sys.h"

/* A lone failure is only a pause in the traffic. After that, each failure doubles the waits that go straight to sleep,
 * until a peer that shares our core costs one spin in 256 waits. A failure wastes about what eight successes save, so
 * spinning that works only now and then, as with more threads than cores, stops too. */
enum { PENALTY_PER_FAILURE = 8, FAILURES_IGNORED = 1, FAILURES_MAX = FAILURES_IGNORED + 8 };

void spin_begin(struct spin *spin, struct spin_history *history, uint64_t deadline, unsigned stride)
{
	spin_begin_for(spin, history, settings()->spin_ns, deadline, stride);
}

ALWAYS_INLINE void spin_begin_for(struct spin *spin, struct spin_history *history, uint64_t duration, uint64_t deadline,
                                  unsigned stride)
{
	*spin = (struct spin){ .history = history, .stride = stride, .countdown = 1 };
	uint16_t skip = atomic_load_explicit(&history->waits_to_skip, memory_order_relaxed);
	if (skip > 0) {
		atomic_store_explicit(&history->waits_to_skip, (uint16_t)(skip - 1), memory_order_relaxed);
	} else if (duration > 0) {
		uint64_t until = clock_now() + duration;
		spin->until = until < deadline ? until : deadline;
		spin->countdown += stride;
	}
}

void spin_history_fail(struct spin_history *history)
{
	unsigned penalty =
		atomic_load_explicit(&history->penalty, memory_order_relaxed) + (unsigned)PENALTY_PER_FAILURE;
	penalty = penalty < FAILURES_MAX * PENALTY_PER_FAILURE ? penalty : FAILURES_MAX * PENALTY_PER_FAILURE;
	unsigned failures = penalty / PENALTY_PER_FAILURE;
	atomic_store_explicit(&history->penalty, (uint16_t)penalty, memory_order_relaxed);
	if (failures > FAILURES_IGNORED)
		atomic_store_explicit(&history->waits_to_skip, (uint16_t)(1U << (failures - FAILURES_IGNORED)),
		                      memory_order_relaxed);
}

bool spin_check_clock(struct spin *spin)
{
	if (spin->until != 0 && clock_now() < spin->until) {
		spin->countdown = spin->stride;
		return true;
	}
	if (spin->until != 0)
		spin_history_fail(spin->history);
	spin->until = 0;
	spin->countdown = 1;
	return false;
}

void spin_back_off(unsigned round)
{
	enum { SPINS = 200, YIELDS = SPINS + 20 };
	const struct timespec interval = { .tv_nsec = 50 * MICROSECOND };
	if (round < SPINS)
		cpu_relax();
	else if (round < YIELDS)
		sys(SYS_sched_yield);
	else
		sys(SYS_nanosleep, &interval);
}
