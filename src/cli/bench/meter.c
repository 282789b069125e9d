#include "cli/bench/meter.h"

#include "cli/bench/clock.h"

#include <string.h>

void meter_reset(struct meter *meter)
{
	memset(meter, 0, sizeof *meter);
}

void meter_start(struct meter *meter)
{
	meter->tally = (struct tally){ 0 };
	meter->start_cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	meter->start_ns = now_ns();
}

void meter_lap(struct meter *meter)
{
	if (meter->rate)
		return;
	uint64_t now = now_ns();
	if (meter->last_lap_ns)
		histogram_add(&meter->round_trips, now - meter->last_lap_ns);
	else
		meter->first_lap_ns = now;
	meter->last_lap_ns = now;
}

void meter_stop(struct meter *meter)
{
	uint64_t now = now_ns();
	meter->tally.cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - meter->start_cpu_ns;
	/* Never 0: rates divide by the elapsed time, and a coarse clock may not have advanced. */
	meter->tally.elapsed_ns = now > meter->start_ns ? now - meter->start_ns : 1;
	if (meter->due_ns)
		histogram_add(&meter->round_trips, now - meter->due_ns);
	/* The send before the first lap and the wait after the last make up the one round trip still missing. */
	if (meter->last_lap_ns)
		histogram_add(&meter->round_trips,
		              (meter->first_lap_ns - meter->start_ns) + (now - meter->last_lap_ns));
}

double meter_clock_cost_ns(void)
{
	enum { BATCHES = 9, READINGS = 200 };
	double costs[BATCHES];
	for (size_t batch = 0; batch < BATCHES; batch++) {
		uint64_t start = now_ns(), end = start;
		for (int i = 0; i < READINGS; i++)
			end = now_ns();
		costs[batch] = (double)(end - start) / READINGS;
	}
	return spread_of(costs, BATCHES).median;
}
