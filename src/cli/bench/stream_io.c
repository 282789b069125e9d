#include "cli/bench/pattern.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Rare enough that a wait on a working connection never reads the clock. */
enum { TRIES_PER_CLOCK_READING = 1 << 14, BUFFER_ALIGNMENT = 4096 };

struct patience {
	uint64_t tries, deadline_ns;
};

static int stalled(void)
{
	return fail("the other end has not answered for %d s", STALL_LIMIT_S);
}

/* Called when nothing moved. A blocking call has then already waited for the whole limit. */
static int keep_waiting(const struct stream *stream, struct patience *patience)
{
	if (stream->blocks)
		return stalled();
	patience->tries++;
	if (stream->tries_per_yield && patience->tries % stream->tries_per_yield == 0)
		sched_yield();
	if (patience->tries % TRIES_PER_CLOCK_READING)
		return 0;
	if (!patience->deadline_ns)
		patience->deadline_ns = deadline_after(STALL_LIMIT_MS);
	return now_ns() < patience->deadline_ns ? 0 : stalled();
}

/* One attempt, with the result of send or recv. */
static inline ssize_t try_moving(const struct stream *stream, bool sending, unsigned char *bytes, size_t length)
{
	if (stream->polls) {
		struct pollfd wanted = { .fd = stream->fd, .events = sending ? POLLOUT : POLLIN };
		int ready = stream->calls->poll(&wanted, 1, stream->blocks ? STALL_LIMIT_MS : 0);
		if (ready == 0)
			errno = EAGAIN;
		if (ready <= 0)
			return -1;
	}
	if (sending)
		return stream->calls->send(stream->fd, bytes, length, MSG_NOSIGNAL);
	return stream->calls->recv(stream->fd, bytes, length, stream->blocks ? MSG_WAITALL : 0);
}

static inline int move_all(const struct stream *stream, bool sending, size_t length)
{
	struct patience patience = { 0 };
	for (size_t done = 0; done < length;) {
		if (stop_signal)
			return fail("interrupted");
		ssize_t moved = try_moving(stream, sending, stream->buffer + done, length - done);
		if (moved > 0) {
			done += (size_t)moved;
			patience = (struct patience){ 0 };
		} else if (moved == 0) {
			return fail("the other end closed the connection in mid-test");
		} else if (errno == EAGAIN) {
			if (keep_waiting(stream, &patience) < 0)
				return FAILED;
		} else if (errno != EINTR) {
			return fail("cannot %s: %s", sending ? "send" : "receive", strerror(errno));
		}
	}
	return 0;
}

int stream_send(struct trial *trial, size_t size)
{
	struct stream *stream = trial->state;
	if (stream->verifies)
		pattern_fill(stream->buffer, size, stream->sent++);
	return move_all(stream, true, size);
}

int stream_receive(struct trial *trial, size_t size)
{
	struct stream *stream = trial->state;
	if (move_all(stream, false, size) < 0)
		return FAILED;
	meter_received(&trial->meter, size);
	return stream->verifies ? pattern_check(stream->buffer, size, stream->received++) : 0;
}

static int grow_buffer(struct stream *stream, size_t size)
{
	void *larger;
	if (size <= stream->buffer_size)
		return 0;
	if (posix_memalign(&larger, BUFFER_ALIGNMENT, size) != 0)
		return fail("no memory for a message of %zu bytes", size);
	free(stream->buffer);
	/* Written now, so that no page fault is timed. */
	stream->buffer = memset(larger, 0x5a, size);
	stream->buffer_size = size;
	return 0;
}

int stream_start(struct trial *trial, size_t size)
{
	if (grow_buffer(trial->state, size) < 0)
		return FAILED;
	/* A byte there and back, so that neither meter counts the other end's getting ready. */
	int (*first)(struct trial *, size_t) = trial->is_client ? stream_send : stream_receive;
	int (*second)(struct trial *, size_t) = trial->is_client ? stream_receive : stream_send;
	if (first(trial, 1) < 0 || second(trial, 1) < 0)
		return FAILED;
	meter_start(&trial->meter);
	return 0;
}
