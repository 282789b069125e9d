/* How many callers a listener keeps waiting for in mid set-up, and when the oldest makes way for the next.
 *
 * A caller that will never go on looks just like a slow one. So the grace is generous at first, and halves with each
 * roomful that has let it pass: a burst of real callers loses nobody, and a flood soon costs the next caller no time.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros at first. Under the control lock, but for half_open_note_success. */
struct half_open_limit {
	unsigned dropped; /* since the last lull */
	uint64_t dropped_at;
	_Atomic uint64_t succeeded_at;
};

/* Whether this many callers leave no room for another. */
bool half_open_is_full(unsigned count);
/* For the oldest caller, once another needs its place. */
bool half_open_is_overdue(const struct half_open_limit *half_open_limit, uint64_t began);
void half_open_note_drop(struct half_open_limit *half_open_limit);
void half_open_note_success(struct half_open_limit *half_open_limit);
