/* riostream's exchange: the client writes into the server's mapped buffer, and then the server into the client's. The
 * end that is written to only watches the last byte. With one write a turn it measures latency. */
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
	/* Over TCP it is the library's thread that lands a write, and it is pinned with this one. */
	struct pace pace = trial->transport->path == PATH_TCP ? PACE_GIVING_WAY : stream->pace;
	struct patience patience = { 0 };
	for (unsigned char seen, before = MARK_NONE; (seen = mark_read(stream->landing.bytes, size)) != mark;
	     before = seen) {
		if (seen != before)
			patience_renew(&patience);
		if (patience_spend(&patience, pace) < 0)
			return FAILED;
		if (patience_wears_thin(&patience) && has_ended(stream))
			return patience_deserted();
	}
	return 0;
}

static int watch_turn(struct trial *trial, const struct workload *workload, unsigned char mark)
{
	struct stream *stream = trial->state;
	if (await_mark(trial, workload->size, mark) < 0)
		return FAILED;
	meter_received_many(&trial->meter, workload->size, workload->count);
	return stream->verifies ? pattern_check(stream->landing.bytes, workload->size - 1, stream->received++) : 0;
}

static int run(struct trial *trial, const struct workload *workload)
{
	struct stream *stream = trial->state;
	size_t size = workload->size;
	if (buffer_grow(&stream->landing, size) < 0)
		return FAILED;
	stream->landing.bytes[size - 1] = MARK_NONE;
	if (riomap(stream->fds[0], stream->landing.bytes, size, PROT_WRITE, 0, 0) < 0)
		return fail("cannot map %zu bytes: %s", size, strerror(errno));
	/* Its bytes carry the mappings across. */
	if (stream_start(trial, size) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if (schedule_await(trial, i) < 0 ||
		    (trial->is_client ? write_turn : watch_turn)(trial, workload, mark_of_turn(i)) < 0 ||
		    (trial->is_client ? watch_turn : write_turn)(trial, workload, mark_of_turn(i)) < 0)
			return FAILED;
	meter_stop(&trial->meter);
	return riounmap(stream->fds[0], stream->landing.bytes, size) < 0 ? fail("cannot unmap: %s", strerror(errno))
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
