#include "cli/bench/stall_timer.h"

#include <sched.h>

/* Rare enough that a wait on a working connection never reads the clock. */
enum { PINNED_TRIES_PER_PAUSE = 1 << 14 };
/* The scheduler may put unpinned ends on one CPU for a while, so they yield now and then. */
enum { UNPINNED_TRIES_PER_PAUSE = 1 << 12 };

struct spin_policy spin_policy_of(const struct benchmark *benchmark)
{
	const struct placement *placement = &benchmark->placement;
	if (benchmark_blocks(benchmark) || placement_shares_cpu(placement))
		return SPIN_POLICY_YIELD;
	if (placement->client_cpu < 0 || placement->server_cpu < 0)
		return (struct spin_policy){ .tries_per_pause = UNPINNED_TRIES_PER_PAUSE, .yields = true };
	return (struct spin_policy){ .tries_per_pause = PINNED_TRIES_PER_PAUSE };
}

int stall_timer_pause(struct stall_timer *timer, struct spin_policy policy)
{
	if (stop_signal)
		return fail("interrupted");
	if (policy.yields)
		sched_yield();
	uint64_t now = now_ns();
	if (!timer->first_pause_ns)
		timer->first_pause_ns = now;
	timer->waited_ns = now - timer->first_pause_ns;
	return timer->waited_ns < STALL_LIMIT_S * NS_PER_S ? 0 : fail_peer_silent();
}

int fail_peer_silent(void)
{
	return fail("the other end has not answered for %d s", STALL_LIMIT_S);
}

int fail_peer_closed(void)
{
	return fail("the other end closed the connection in mid-test");
}
