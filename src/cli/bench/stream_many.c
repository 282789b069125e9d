/* Several streams at once, from one poll loop. */
#include "cli/bench/lanes.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <string.h>

static int coalesce(const struct lanes *lanes, const struct lane *lane, bool on)
{
	return lanes->workload->count >= COALESCE_FROM_COUNT ? stream_coalesce(lanes->trial, lane->index, on) : 0;
}

static int end_message(struct lanes *lanes, struct lane *lane, const unsigned char *bytes)
{
	if (!lane->sends)
		return lane_received(lanes, lane, bytes);
	lane_end_message(lanes, lane);
	return lane->sends ? 0 : coalesce(lanes, lane, false);
}

/* One call. Returns the bytes that it moved, which may be none, or FAILED. */
static ssize_t step(struct lanes *lanes, struct lane *lane)
{
	const struct stream *stream = lanes->trial->state;
	int fd = stream->fds[lane->index];
	size_t left = lanes->workload->size - lane->done;
	unsigned char *bytes = stream->buffer.bytes + lane->index * lanes->workload->size;
	if (lane->sends && !lane->is_begun) {
		lane_begin_sending(lanes, lane, bytes);
		if (lane->messages == 0 && coalesce(lanes, lane, true) < 0)
			return FAILED;
	}
	ssize_t moved = lane->sends ? stream->calls->send(fd, bytes + lane->done, left, MSG_DONTWAIT | MSG_NOSIGNAL)
	                            : stream->calls->recv(fd, bytes + lane->done, left, MSG_DONTWAIT);
	if (moved == 0)
		return patience_deserted();
	if (moved < 0 && errno != EAGAIN && errno != EINTR)
		return fail("cannot %s: %s", lane->sends ? "send" : "receive", strerror(errno));
	if (moved < 0)
		return 0;
	lane->done += (size_t)moved;
	return (size_t)moved == left && end_message(lanes, lane, bytes) < 0 ? FAILED : moved;
}

/* Returns the bytes that it moved, or FAILED. */
static ssize_t visit(struct lanes *lanes, struct lane *lane)
{
	ssize_t total = 0;
	for (int calls = 0; calls < VISIT_CALLS_MAX && total < VISIT_BYTES_MAX; calls++) {
		bool was_sending = lane->sends;
		ssize_t moved = step(lanes, lane);
		if (moved < 0)
			return FAILED;
		total += moved;
		bool awaits_answer = was_sending && !lane->sends;
		if (moved == 0 || awaits_answer || !lane_is_active(lanes, lane, lanes_now(lanes)))
			break;
	}
	return total;
}

static int serve_ready(struct lanes *lanes)
{
	const struct stream *stream = lanes->trial->state;
	struct pollfd wanted[CONNECTIONS_MAX];
	const size_t count = lanes->count;
	uint64_t now = lanes_now(lanes);
	for (size_t i = 0; i < count; i++)
		wanted[i] = (struct pollfd){ .fd = lane_is_active(lanes, &lanes->each[i], now) ? stream->fds[i] : -1,
			                     .events = lanes->each[i].sends ? POLLOUT : POLLIN };
	int ready = stream->calls->poll(wanted, count, lanes_sleep_ms(lanes, now));
	if (ready < 0 && errno != EINTR)
		return fail("cannot poll the connections: %s", strerror(errno));
	bool has_moved = false;
	for (size_t i = 0; ready > 0 && i < count; i++) {
		ssize_t moved = wanted[i].revents ? visit(lanes, &lanes->each[i]) : 0;
		if (moved < 0)
			return FAILED;
		has_moved |= moved > 0;
	}
	return has_moved;
}

int stream_run_many(struct trial *trial, const struct workload *workload)
{
	struct stream *stream = trial->state;
	struct lanes lanes = {
		.trial = trial, .workload = workload, .sent = &stream->sent, .received = &stream->received
	};
	if (stream_start(trial, workload->size * stream->count) < 0 || lanes_run(&lanes, serve_ready) < 0)
		return FAILED;
	meter_stop(&trial->meter);
	return 0;
}
