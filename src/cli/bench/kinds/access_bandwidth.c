/* The put and get bandwidth tests: a burst of accesses by the client, then an equal burst by the server. */
#include "cli/bench/window.h"

static int take_turn(struct trial *trial, uint64_t count)
{
	return window_move(trial, count) < 0 ? FAILED : window_pass_turn(trial);
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (window_start(trial, workload->size) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if ((trial->is_client ? take_turn : window_await_turn)(trial, workload->count) < 0 ||
		    (trial->is_client ? window_await_turn : take_turn)(trial, workload->count) < 0)
			return FAILED;
	return channel_finish(trial);
}

static const struct kind access_bandwidth = {
	.name = "bandwidth",
	.traits = ON_ENDPOINT,
	.order = 90,
	.shape = BURSTS,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(access_bandwidth, WINDOW_VARIANTS(put, 0, 1 << 20), WINDOW_VARIANTS(get, GETS, 1 << 20))
