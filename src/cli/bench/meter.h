/* The meter holds the counts and times that one end records during one call to a kind's `run`. */
#pragma once

#include "cli/bench/statistics.h"

struct tally {
	uint64_t messages, bytes; /* that this end received, or saw its puts and gets complete */
	uint64_t elapsed_ns, cpu_ns;
};

struct meter {
	struct tally tally;
	struct histogram round_trips; /* in nanoseconds */
	uint64_t start_ns, start_cpu_ns, first_lap_ns, last_lap_ns;
	/* Set with --rate, when schedule.c times the round trips and meter_lap does nothing. */
	uint64_t rate, due_ns;
};

void meter_reset(struct meter *meter);
/* Starts the clocks and clears the counts. Call once both ends are ready. */
void meter_start(struct meter *meter);
/* Records the time since the previous call as one round trip. The client calls it just after each send, so that the
 * clock is read while the message is in flight, when this end would only be waiting. */
void meter_lap(struct meter *meter);
void meter_stop(struct meter *meter);

static inline void meter_received_many(struct meter *meter, size_t bytes_each, uint64_t count)
{
	meter->tally.messages += count;
	meter->tally.bytes += count * bytes_each;
}

static inline void meter_received(struct meter *meter, size_t bytes)
{
	meter_received_many(meter, bytes, 1);
}

/* Measures how long one reading of the clock takes. */
double meter_clock_cost_ns(void);
