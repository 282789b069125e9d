/* How often the waits on an epoll set ask the kernel, while the set's rings keep them busy.
 *
 * At first every wait does. Once the kernel has had nothing for many waits in a row, the gap between system calls is
 * a small share of the time for which it has been quiet, and never more than KERNEL_GAP_MAX. So a set whose ordinary
 * descriptors are in use loses nothing, and one that is all rings makes almost no system call. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define KERNEL_GAP_MAX (100 * MICROSECOND)

/* Starts as zeros. */
struct kernel_pace {
	uint32_t empty_answers;
	uint64_t quiet_since, due_at;
};

static inline bool kernel_is_due(const struct kernel_pace *pace, uint64_t now)
{
	return now >= pace->due_at;
}

/* After any event from the kernel, or a sleep. */
static inline void kernel_pace_restart(struct kernel_pace *pace)
{
	*pace = (struct kernel_pace){ 0 };
}

/* Records that the kernel had no event. `now` is a time from before the system call. */
static inline void kernel_pace_note_nothing(struct kernel_pace *pace, uint64_t now)
{
	enum { EMPTY_ANSWERS_TO_EASE = 64, QUIET_TIME_SHARE = 16 };
	if (pace->empty_answers == 0)
		pace->quiet_since = now;
	if (pace->empty_answers < EMPTY_ANSWERS_TO_EASE) {
		pace->empty_answers++;
	} else if (now > pace->quiet_since) {
		uint64_t gap = (now - pace->quiet_since) / QUIET_TIME_SHARE;
		pace->due_at = now + (gap < KERNEL_GAP_MAX ? gap : KERNEL_GAP_MAX);
	}
}
