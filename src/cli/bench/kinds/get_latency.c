/* The get latency test: the client makes one get at a time, timed from its posting to its completion event. */
#include "cli/bench/schedule.h"
#include "cli/bench/window.h"

static int get_repeatedly(struct trial *trial, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		if (schedule_await(trial, i) < 0 || window_move(trial, 1) < 0)
			return FAILED;
	meter_stop(&trial->meter);
	return window_pass_turn(trial) < 0 ? FAILED : channel_drain(trial);
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (window_start(trial, workload->size) < 0)
		return FAILED;
	if (trial->is_client)
		return get_repeatedly(trial, workload->iterations);
	return window_await_turn(trial, workload->iterations) < 0 ? FAILED : channel_finish(trial);
}

static const struct kind get_latency = {
	.name = "latency",
	.traits = ON_ENDPOINT,
	.order = 80,
	.shape = ROUND_TRIPS,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(get_latency, WINDOW_VARIANTS(get, GETS, 64))
