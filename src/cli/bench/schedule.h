/* --rate: when each of the client's messages is due. A message is timed from then and not from when it left, so a
 * stall counts against every message that it held back. */
#pragma once

#include "cli/bench/kind.h"

/* Of a run's messages, counted from 0. */
uint64_t schedule_due_ns(const struct meter *meter, uint64_t index);
/* How long an end may sleep and still be awake at `due_ns`. */
uint64_t schedule_slack_ns(uint64_t now, uint64_t due_ns);

int schedule_advance(struct trial *trial, uint64_t index);
/* Call it before each round trip. In a run at a fixed rate it times the one before, and waits until this one is due. */
static inline int schedule_await(struct trial *trial, uint64_t index)
{
	return trial->meter.rate ? schedule_advance(trial, index) : 0;
}

/* Whether so many round trips in this time kept up with the rate. */
bool schedule_was_kept(uint64_t rate, uint64_t round_trips, uint64_t elapsed_ns);
