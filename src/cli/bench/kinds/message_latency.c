/* The message latency test: a ping-pong between two endpoints, with one message in flight. */
#include "cli/bench/message.h"
#include "cli/bench/schedule.h"

static int ask(struct trial *trial, size_t size)
{
	if (message_send(trial, size, false) < 0)
		return FAILED;
	meter_lap(&trial->meter);
	return message_receive(trial, size);
}

static int answer(struct trial *trial, size_t size)
{
	return message_receive(trial, size) < 0 ? FAILED : message_send(trial, size, false);
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (trial->benchmark->params->connections > 1)
		return message_run_many(trial, workload);
	if (message_start(trial) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if (schedule_await(trial, i) < 0 || (trial->is_client ? ask : answer)(trial, workload->size) < 0)
			return FAILED;
	return channel_finish(trial);
}

static const struct kind message_latency = {
	.name = "latency",
	.traits = ON_ENDPOINT | MESSAGES | MULTIPLEXES,
	.order = 50,
	.shape = ROUND_TRIPS,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(message_latency, MESSAGE_VARIANTS(64))
