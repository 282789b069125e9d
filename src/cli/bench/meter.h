/* What one end counts during one run. */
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
	uint64_t rate, due_ns; /* in a run at a fixed rate, where schedule.h times the round trips and laps do not */
};

void meter_reset(struct meter *meter);
/* Call it once both ends are ready. What was counted before does not count. */
void meter_start(struct meter *meter);
/* Call it on the client, once a round trip, just after sending. From one lap to the next is a whole round trip, and
 * the clock is read while the message is in flight, when this end would only be waiting. */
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

/* What one reading of the clock takes. */
double meter_clock_cost_ns(void);
