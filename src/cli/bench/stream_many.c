/* --connections: one thread at each end serves every connection from a poll loop, as an event-driven server does. Each
 * connection goes through the workload at its own pace, a burst from the client and then one from the server. */
#include "cli/bench/pattern.h"
#include "cli/bench/schedule.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <string.h>

/* A connection that is always ready must not starve the others. */
enum { VISIT_CALLS_MAX = 64, VISIT_BYTES_MAX = 256 << 10 };
/* A signal that lands just before a sleep is noticed this late at most. */
enum { SLEEP_MS = 500 };
/* Each connection has seeds of its own, so that bytes which arrive on the wrong one do not verify. */
enum { SEEDS_PER_LANE_BITS = 48 };

/* How far one connection has come. */
struct lane {
	size_t index;
	unsigned char *bytes;
	bool sends;
	uint64_t bursts, messages; /* finished: in the run both ways, and in this burst */
	size_t done;               /* bytes of this message */
	bool is_begun;             /* this message */
	uint64_t timed_from_ns;
};

struct loop {
	struct trial *trial;
	struct stream *stream;
	const struct workload *workload;
	bool is_timed;
	size_t unfinished;
	struct lane lanes[CONNECTIONS_MAX];
	struct pollfd wanted[CONNECTIONS_MAX];
};

static bool is_finished(const struct loop *loop, const struct lane *lane)
{
	return lane->bursts == 2 * loop->workload->iterations;
}

static uint64_t seed_of(const struct loop *loop, const struct lane *lane)
{
	uint64_t first = lane->sends ? loop->stream->sent : loop->stream->received;
	return first + ((uint64_t)lane->index << SEEDS_PER_LANE_BITS) + lane->bursts / 2 * loop->workload->count +
	       lane->messages;
}

/* The connections share the rate, and take its messages in turn. 0 if there is nothing to wait for. */
static uint64_t due_ns_of(const struct loop *loop, const struct lane *lane)
{
	const struct meter *meter = &loop->trial->meter;
	if (!meter->rate || !lane->sends)
		return 0;
	return schedule_due_ns(meter, lane->bursts / 2 * loop->stream->count + lane->index);
}

static int coalesce(const struct loop *loop, const struct lane *lane, bool on)
{
	return loop->workload->count >= COALESCE_FROM_COUNT ? stream_coalesce(loop->trial, lane->index, on) : 0;
}

static int begin_sending(const struct loop *loop, struct lane *lane)
{
	lane->is_begun = true;
	if (loop->is_timed)
		lane->timed_from_ns = loop->trial->meter.rate ? due_ns_of(loop, lane) : now_ns();
	if (loop->stream->verifies)
		pattern_fill(lane->bytes, loop->workload->size, seed_of(loop, lane));
	return lane->messages == 0 ? coalesce(loop, lane, true) : 0;
}

static int take_message(const struct loop *loop, const struct lane *lane)
{
	struct meter *meter = &loop->trial->meter;
	meter_received(meter, loop->workload->size);
	if (loop->is_timed)
		histogram_add(&meter->round_trips, now_ns() - lane->timed_from_ns);
	return loop->stream->verifies ? pattern_check(lane->bytes, loop->workload->size, seed_of(loop, lane)) : 0;
}

static int end_message(struct loop *loop, struct lane *lane)
{
	if (!lane->sends && take_message(loop, lane) < 0)
		return FAILED;
	lane->done = 0;
	lane->is_begun = false;
	if (++lane->messages < loop->workload->count)
		return 0;
	lane->messages = 0;
	lane->bursts++;
	lane->sends = !lane->sends;
	loop->unfinished -= is_finished(loop, lane);
	return lane->sends ? 0 : coalesce(loop, lane, false);
}

/* One call. Returns the bytes that it moved, which may be none, or FAILED. */
static ssize_t step(struct loop *loop, struct lane *lane)
{
	const struct socket_calls *calls = loop->stream->calls;
	int fd = loop->stream->fds[lane->index];
	size_t left = loop->workload->size - lane->done;
	if (lane->sends && !lane->is_begun && begin_sending(loop, lane) < 0)
		return FAILED;
	ssize_t moved = lane->sends ? calls->send(fd, lane->bytes + lane->done, left, MSG_DONTWAIT | MSG_NOSIGNAL)
	                            : calls->recv(fd, lane->bytes + lane->done, left, MSG_DONTWAIT);
	if (moved == 0)
		return patience_deserted();
	if (moved < 0 && errno != EAGAIN && errno != EINTR)
		return fail("cannot %s: %s", lane->sends ? "send" : "receive", strerror(errno));
	if (moved < 0)
		return 0;
	lane->done += (size_t)moved;
	return (size_t)moved == left && end_message(loop, lane) < 0 ? FAILED : moved;
}

static bool is_early(const struct loop *loop, const struct lane *lane)
{
	uint64_t due_ns = due_ns_of(loop, lane);
	return due_ns && now_ns() < due_ns;
}

/* Returns the bytes that it moved, or FAILED. */
static ssize_t visit(struct loop *loop, struct lane *lane)
{
	ssize_t total = 0;
	for (int calls = 0; calls < VISIT_CALLS_MAX && total < VISIT_BYTES_MAX; calls++) {
		bool was_sending = lane->sends;
		ssize_t moved = step(loop, lane);
		if (moved < 0)
			return FAILED;
		total += moved;
		bool awaits_answer = was_sending && !lane->sends;
		if (moved == 0 || awaits_answer || is_finished(loop, lane) || is_early(loop, lane))
			break;
	}
	return total;
}

/* Fills in what to poll for, and returns how long the poll may sleep. */
static int list_wants(struct loop *loop)
{
	uint64_t now = loop->trial->meter.rate ? now_ns() : 0,
		 sleep_ns = loop->stream->blocks ? SLEEP_MS * NS_PER_MS : 0;
	for (const struct lane *lane = loop->lanes; lane < loop->lanes + loop->stream->count; lane++) {
		struct pollfd *wanted = &loop->wanted[lane->index];
		*wanted = (struct pollfd){ .fd = -1, .events = lane->sends ? POLLOUT : POLLIN };
		if (is_finished(loop, lane))
			continue;
		uint64_t due_ns = due_ns_of(loop, lane);
		if (due_ns <= now)
			wanted->fd = loop->stream->fds[lane->index];
		else if (schedule_slack_ns(now, due_ns) < sleep_ns)
			sleep_ns = schedule_slack_ns(now, due_ns);
	}
	return (int)(sleep_ns / NS_PER_MS);
}

/* Returns 1 if any bytes moved, 0 if none did, or FAILED. */
static int serve_ready(struct loop *loop)
{
	if (stop_signal)
		return fail("interrupted");
	int sleep_ms = list_wants(loop);
	int ready = loop->stream->calls->poll(loop->wanted, loop->stream->count, sleep_ms);
	if (ready < 0 && errno != EINTR)
		return fail("cannot poll the connections: %s", strerror(errno));
	bool has_moved = false;
	for (size_t i = 0; ready > 0 && i < loop->stream->count; i++) {
		ssize_t moved = loop->wanted[i].revents ? visit(loop, &loop->lanes[i]) : 0;
		if (moved < 0)
			return FAILED;
		has_moved |= moved > 0;
	}
	return has_moved;
}

int stream_run_many(struct trial *trial, const struct workload *workload)
{
	struct stream *stream = trial->state;
	struct loop loop = { .trial = trial,
		             .stream = stream,
		             .workload = workload,
		             .is_timed = trial->is_client && trial->kind->shape == ROUND_TRIPS,
		             .unfinished = stream->count };
	if (stream_start(trial, workload->size * stream->count) < 0)
		return FAILED;
	for (size_t i = 0; i < stream->count; i++)
		loop.lanes[i] = (struct lane){ .index = i,
			                       .bytes = stream->buffer.bytes + i * workload->size,
			                       .sends = trial->is_client };
	/* A try here costs as much as one on every connection, and the stall limit is only checked in a pause. */
	struct pace pace = stream->pace;
	for (size_t left = stream->count; left > 1 && pace.tries_per_pause > 1; left /= 2)
		pace.tries_per_pause /= 2;
	struct patience patience = { 0 };
	while (loop.unfinished) {
		int moved = serve_ready(&loop);
		if (moved < 0 || (!moved && patience_spend(&patience, pace) < 0))
			return FAILED;
		if (moved)
			patience = (struct patience){ 0 };
	}
	meter_stop(&trial->meter);
	stream->sent += workload->count * workload->iterations;
	stream->received += workload->count * workload->iterations;
	return 0;
}
