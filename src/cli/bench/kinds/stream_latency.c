/* The stream latency test: a ping-pong on a stream socket, with one message in flight. */
#include "cli/bench/schedule.h"
#include "cli/bench/stream.h"

static int ask(struct trial *trial, size_t size)
{
	if (stream_send(trial, size) < 0)
		return FAILED;
	meter_lap(&trial->meter);
	return stream_receive(trial, size);
}

static int answer(struct trial *trial, size_t size)
{
	return stream_receive(trial, size) < 0 ? FAILED : stream_send(trial, size);
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (trial->benchmark->params->connections > 1)
		return stream_run_many(trial, workload);
	if (stream_start(trial, workload->size) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if (schedule_await(trial, i) < 0 || (trial->is_client ? ask : answer)(trial, workload->size) < 0)
			return FAILED;
	meter_stop(&trial->meter);
	return 0;
}

static const struct kind stream_latency = {
	.name = "latency",
	.traits = MULTIPLEXES,
	.order = 10,
	.shape = ROUND_TRIPS,
	.transports = ON_SHUNT_PATHS | ON_KERNEL_SOCKETS,
	.open = stream_open,
	.run = run,
	.close = stream_close,
};
REGISTER_KIND(stream_latency, VARIANT("stream", STANDARD, 0))
