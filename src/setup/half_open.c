#include "setup/half_open.h"

#include <sys/resource.h>

#include "base/bytes.h"
#include "base/clock.h"

/* A half-open client takes up to three descriptors. */
enum { ROOM_MIN = 128, ROOM_MAX = 1024, DESCRIPTORS_FOR_A_PLACE = 8 };
enum { HALVINGS_MAX = 4, GRACES_AMID_SUCCESS = 4 };
#define FIRST_GRACE (250 * MILLISECOND)
#define QUIET_PERIOD SECOND

static size_t room(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	return min_size(max_size(limit.rlim_cur / DESCRIPTORS_FOR_A_PLACE, ROOM_MIN), ROOM_MAX);
}

bool half_open_is_full(unsigned count)
{
	return count >= ROOM_MIN && count >= room();
}

static unsigned dropped_lately(const struct half_open_limit *half_open_limit, uint64_t now)
{
	return now - half_open_limit->dropped_at < QUIET_PERIOD ? half_open_limit->dropped : 0;
}

bool half_open_is_overdue(const struct half_open_limit *half_open_limit, uint64_t began)
{
	/* Relaxed: it is a hint, and guards no data. */
	uint64_t succeeded_at = atomic_load_explicit(&half_open_limit->succeeded_at, memory_order_relaxed),
		 now = clock_now();
	uint64_t grace = FIRST_GRACE >> min_size(dropped_lately(half_open_limit, now) / room(), HALVINGS_MAX);
	/* While others get through, the queue moves, and the oldest is more likely slow than silent. */
	return now - began >= (now - succeeded_at < grace ? GRACES_AMID_SUCCESS * grace : grace);
}

void half_open_record_drop(struct half_open_limit *half_open_limit)
{
	uint64_t now = clock_now();
	half_open_limit->dropped =
		(unsigned)min_size(dropped_lately(half_open_limit, now) + 1, (size_t)HALVINGS_MAX * ROOM_MAX);
	half_open_limit->dropped_at = now;
}

void half_open_record_success(struct half_open_limit *half_open_limit)
{
	atomic_store_explicit(&half_open_limit->succeeded_at, clock_now(), memory_order_relaxed);
}
