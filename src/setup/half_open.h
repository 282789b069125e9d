/* The half-open limit: how many clients a listener keeps in mid set-up, and when it drops the oldest to admit the next.
 *
 * A client that will never go on looks just like a slow one. So the grace period is generous at first, and halves each
 * time that a whole limit's worth of clients has been dropped: a burst of real clients loses nobody, and a flood soon
 * costs the next client no time. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeros at first. Under the control lock, except for half_open_record_success. */
struct half_open_limit {
	unsigned dropped; /* since the last QUIET_PERIOD with no drop */
	uint64_t dropped_at;
	_Atomic uint64_t succeeded_at;
};

/* Whether this many clients leave no room for another. */
bool half_open_is_full(unsigned count);
/* Whether the oldest client, waited for since `began`, has used up its grace period. Ask once another needs its
 * place. */
bool half_open_is_overdue(const struct half_open_limit *half_open_limit, uint64_t began);
void half_open_record_drop(struct half_open_limit *half_open_limit);
void half_open_record_success(struct half_open_limit *half_open_limit);
