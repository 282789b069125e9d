#include "cli/bench/patience.h"

#include <sched.h>

/* Rare enough that a wait on a working connection never reads the clock. */
enum { PINNED_TRIES_PER_PAUSE = 1 << 14 };
/* Unpinned ends may land on one CPU for a while, so they give way now and then. */
enum { UNPINNED_TRIES_PER_PAUSE = 1 << 12 };

struct pace pace_of(const struct session *session)
{
	const struct placement *placement = &session->placement;
	if (session_blocks(session) || placement_shares_cpu(placement))
		return PACE_GIVING_WAY;
	if (placement->client_cpu < 0 || placement->server_cpu < 0)
		return (struct pace){ .tries_per_pause = UNPINNED_TRIES_PER_PAUSE, .yields = true };
	return (struct pace){ .tries_per_pause = PINNED_TRIES_PER_PAUSE };
}

int patience_pause(struct patience *patience, struct pace pace)
{
	if (stop_signal)
		return fail("interrupted");
	if (pace.yields)
		sched_yield();
	uint64_t now = now_ns();
	if (!patience->first_pause_ns)
		patience->first_pause_ns = now;
	patience->waited_ns = now - patience->first_pause_ns;
	return patience->waited_ns < STALL_LIMIT_S * NS_PER_S ? 0 : patience_exhausted();
}

int patience_exhausted(void)
{
	return fail("the other end has not answered for %d s", STALL_LIMIT_S);
}

int patience_deserted(void)
{
	return fail("the other end closed the connection in mid-test");
}
