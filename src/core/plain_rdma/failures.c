/* A cache of the peers that RDMA recently failed to reach, so that not every connection to them pays for an attempt. */
#include "base/clock.h"
#include "core/plain_rdma/plain_rdma.h"

/* How long a failure is remembered. A refusal costs little, and applies to one port. Any other failure may have cost
 * the whole time-out, and applies to the whole host. */
#define REFUSAL_MEMORY (5 * SECOND)
#define HOST_MEMORY (30 * SECOND)

enum { FAILURES_MAX = 128 };

static struct failure {
	union ip_address peer;
	enum obstacle obstacle;
	uint64_t until;
} failures[FAILURES_MAX];

void failure_remember(const union ip_address *peer, enum obstacle obstacle)
{
	bool is_refusal = obstacle == OBSTACLE_RDMA_REFUSED;
	if (!is_refusal && obstacle != OBSTACLE_NO_ANSWER && obstacle != OBSTACLE_NO_ROUTE)
		return; /* a local failure says nothing about the peer */
	struct failure *soonest = failures;
	for (struct failure *failure = failures; failure < failures + FAILURES_MAX; failure++)
		if (failure->until < soonest->until)
			soonest = failure;
	*soonest = (struct failure){ *peer, obstacle, deadline_after(is_refusal ? REFUSAL_MEMORY : HOST_MEMORY) };
}

enum obstacle failure_recall(const union ip_address *peer)
{
	uint64_t now = clock_now();
	for (const struct failure *failure = failures; failure < failures + FAILURES_MAX; failure++)
		if (failure->until > now && ip_address_same_host(&failure->peer, peer) &&
		    (failure->obstacle != OBSTACLE_RDMA_REFUSED || failure->peer.v4.sin_port == peer->v4.sin_port))
			return failure->obstacle;
	return OBSTACLE_NONE;
}
