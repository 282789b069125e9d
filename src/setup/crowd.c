#include "setup/crowd.h"

#include <sys/resource.h>

#include "base/bytes.h"
#include "base/clock.h"

/* A caller takes up to three descriptors. */
enum { ROOM_MIN = 128, ROOM_MAX = 1024, DESCRIPTORS_FOR_A_PLACE = 8 };
enum { HALVINGS_MAX = 4, GRACES_AMID_SUCCESS = 4 };
#define FIRST_GRACE (250 * MILLISECOND)
#define LULL SECOND

static size_t room(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	return min_size(max_size(limit.rlim_cur / DESCRIPTORS_FOR_A_PLACE, ROOM_MIN), ROOM_MAX);
}

bool crowd_is_full(unsigned count)
{
	return count >= ROOM_MIN && count >= room();
}

static unsigned dropped_lately(const struct crowd *crowd, uint64_t now)
{
	return now - crowd->dropped_at < LULL ? crowd->dropped : 0;
}

bool crowd_is_overdue(const struct crowd *crowd, uint64_t began)
{
	/* Relaxed: it is a hint, and guards no data. */
	uint64_t succeeded_at = atomic_load_explicit(&crowd->succeeded_at, memory_order_relaxed), now = clock_now();
	uint64_t grace = FIRST_GRACE >> min_size(dropped_lately(crowd, now) / room(), HALVINGS_MAX);
	/* While others get through, the queue moves, and the oldest is more likely slow than silent. */
	return now - began >= (now - succeeded_at < grace ? GRACES_AMID_SUCCESS * grace : grace);
}

void crowd_note_drop(struct crowd *crowd)
{
	uint64_t now = clock_now();
	crowd->dropped = (unsigned)min_size(dropped_lately(crowd, now) + 1, (size_t)HALVINGS_MAX * ROOM_MAX);
	crowd->dropped_at = now;
}

void crowd_note_success(struct crowd *crowd)
{
	atomic_store_explicit(&crowd->succeeded_at, clock_now(), memory_order_relaxed);
}
