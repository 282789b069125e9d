/* The message bandwidth test: a burst from the client's endpoint, then an equal burst from the server's. */
#include "cli/bench/message.h"

static int send_burst(struct trial *trial, const struct workload *workload)
{
	for (uint64_t left = workload->count; left; left--)
		if (message_send(trial, workload->size, left == 1) < 0)
			return FAILED;
	return 0;
}

static int receive_burst(struct trial *trial, const struct workload *workload)
{
	for (uint64_t i = 0; i < workload->count; i++)
		if (message_receive(trial, workload->size) < 0)
			return FAILED;
	return 0;
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (trial->benchmark->params->connections > 1)
		return message_run_many(trial, workload);
	if (message_start(trial) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if ((trial->is_client ? send_burst : receive_burst)(trial, workload) < 0 ||
		    (trial->is_client ? receive_burst : send_burst)(trial, workload) < 0)
			return FAILED;
	return channel_finish(trial);
}

static const struct kind message_bandwidth = {
	.name = "bandwidth",
	.traits = ON_ENDPOINT | MESSAGES | MULTIPLEXES,
	.order = 60,
	.shape = BURSTS,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(message_bandwidth, MESSAGE_VARIANTS(64))
