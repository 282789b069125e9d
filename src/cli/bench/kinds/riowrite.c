/* The riowrite tests, modelled on riostream: the client writes into the server's mapped buffer, and then the server
 * into the client's. The end that is written to only polls the last byte. The latency test makes one write a turn. */
#include "cli/bench/mark.h"
#include "cli/bench/pattern.h"
#include "cli/bench/schedule.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <shunt/rsocket.h>
#include <string.h>
#include <sys/mman.h>

static int write_turn(struct trial *trial, const struct workload *workload, unsigned char mark)
{
	struct stream *stream = trial->state;
	size_t size = workload->size;
	for (uint64_t left = workload->count; left; left--) {
		if (stream->verifies && left == 1)
			pattern_fill(stream->buffer.bytes, size - 1, stream->sent++);
		stream->buffer.bytes[size - 1] = left == 1 ? mark : mark_of_progress(left);
		if (stream_write_mapped(trial, size) < 0)
			return FAILED;
	}
	if (trial->is_client && trial->kind->shape == ROUND_TRIPS)
		meter_lap(&trial->meter);
	return 0;
}

/* Nothing is sent during a run, so a readable stream is one that has ended. */
static bool has_ended(const struct stream *stream)
{
	struct pollfd wanted = { .fd = stream->fds[0], .events = POLLIN };
	return rpoll(&wanted, 1, 0) > 0;
}

static int await_mark(struct trial *trial, size_t size, unsigned char mark)
{
	const struct stream *stream = trial->state;
	/* Over TCP the service thread copies a write into the buffer, and it is pinned to this thread's CPU. */
	struct spin_policy policy = trial->transport->path == PATH_TCP ? SPIN_POLICY_YIELD : stream->spin_policy;
	struct stall_timer timer = { 0 };
	for (unsigned char seen, before = MARK_NONE; (seen = mark_read(stream->mapped_buffer.bytes, size)) != mark;
	     before = seen) {
		if (seen != before)
			stall_timer_reset(&timer);
		if (stall_timer_tick(&timer, policy) < 0)
			return FAILED;
		if (stall_timer_is_overdue(&timer) && has_ended(stream))
			return fail_peer_closed();
	}
	return 0;
}

static int watch_turn(struct trial *trial, const struct workload *workload, unsigned char mark)
{
	struct stream *stream = trial->state;
	if (await_mark(trial, workload->size, mark) < 0)
		return FAILED;
	meter_received_many(&trial->meter, workload->size, workload->count);
	return stream->verifies ? pattern_check(stream->mapped_buffer.bytes, workload->size - 1, stream->received++)
	                        : 0;
}

static int run(struct trial *trial, const struct workload *workload)
{
	struct stream *stream = trial->state;
	size_t size = workload->size;
	if (buffer_grow(&stream->mapped_buffer, size) < 0)
		return FAILED;
	stream->mapped_buffer.bytes[size - 1] = MARK_NONE;
	if (riomap(stream->fds[0], stream->mapped_buffer.bytes, size, PROT_WRITE, 0, 0) < 0)
		return fail("cannot map %zu bytes: %s", size, strerror(errno));
	/* The bytes that stream_start exchanges also deliver each end's mapping to the other. */
	if (stream_start(trial, size) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if (schedule_await(trial, i) < 0 ||
		    (trial->is_client ? write_turn : watch_turn)(trial, workload, mark_of_turn(i)) < 0 ||
		    (trial->is_client ? watch_turn : write_turn)(trial, workload, mark_of_turn(i)) < 0)
			return FAILED;
	meter_stop(&trial->meter);
	return riounmap(stream->fds[0], stream->mapped_buffer.bytes, size) < 0
	               ? fail("cannot unmap: %s", strerror(errno))
	               : 0;
}

static const struct kind riowrite_latency = {
	.name = "latency",
	.traits = MAPS_STREAM,
	.order = 30,
	.shape = ROUND_TRIPS,
	.transports = ON_SHUNT_PATHS,
	.open = stream_open,
	.run = run,
	.close = stream_close,
};
REGISTER_KIND(riowrite_latency, VARIANT("riowrite", 0, 0))

static const struct kind riowrite_bandwidth = {
	.name = "bandwidth",
	.traits = MAPS_STREAM,
	.order = 40,
	.shape = BURSTS,
	.transports = ON_SHUNT_PATHS,
	.open = stream_open,
	.run = run,
	.close = stream_close,
};
REGISTER_KIND(riowrite_bandwidth, VARIANT("riowrite", 0, 0))
