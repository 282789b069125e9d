/* The stream bandwidth test, as in rstream: a burst of messages from the client, then an equal burst from the
 * server. */
#include "cli/bench/stream.h"

static int send_burst(struct trial *trial, const struct workload *workload)
{
	bool coalesce = workload->count >= COALESCE_FROM_COUNT;
	if (coalesce && stream_coalesce(trial, 0, true) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->count; i++)
		if (stream_send(trial, workload->size) < 0)
			return FAILED;
	return coalesce ? stream_coalesce(trial, 0, false) : 0;
}

static int receive_burst(struct trial *trial, const struct workload *workload)
{
	for (uint64_t i = 0; i < workload->count; i++)
		if (stream_receive(trial, workload->size) < 0)
			return FAILED;
	return 0;
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (trial->benchmark->params->connections > 1)
		return stream_run_many(trial, workload);
	if (stream_start(trial, workload->size) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if ((trial->is_client ? send_burst : receive_burst)(trial, workload) < 0 ||
		    (trial->is_client ? receive_burst : send_burst)(trial, workload) < 0)
			return FAILED;
	meter_stop(&trial->meter);
	return 0;
}

static const struct kind stream_bandwidth = {
	.name = "bandwidth",
	.traits = MULTIPLEXES,
	.order = 20,
	.shape = BURSTS,
	.transports = ON_SHUNT_PATHS | ON_KERNEL_SOCKETS,
	.open = stream_open,
	.run = run,
	.close = stream_close,
};
REGISTER_KIND(stream_bandwidth, VARIANT("stream", STANDARD, 0))
