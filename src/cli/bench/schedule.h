/* The send schedule for --rate. A message is timed from when it was due, not from when it was sent, so a stall counts
 * against every message that it delayed (no coordinated omission). */
#pragma once

#include "cli/bench/kind.h"

/* When message number `index` is due. Messages are counted from 0. */
uint64_t schedule_due_ns(const struct meter *meter, uint64_t index);
/* How long an end may sleep and still be awake at `due_ns`. */
uint64_t schedule_slack_ns(uint64_t now, uint64_t due_ns);

/* The part of schedule_await that runs only with --rate. */
int schedule_advance(struct trial *trial, uint64_t index);
/* Call before each round trip. With --rate, records the time of the previous round trip and waits until this one is
 * due. */
static inline int schedule_await(struct trial *trial, uint64_t index)
{
	return trial->meter.rate ? schedule_advance(trial, index) : 0;
}

/* Whether `round_trips` in `elapsed_ns` kept up with `rate`. */
bool schedule_was_kept(uint64_t rate, uint64_t round_trips, uint64_t elapsed_ns);
