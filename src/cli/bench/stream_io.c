/* Sending and receiving whole messages on a single stream connection (stream.h). */
#include "cli/bench/pattern.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <shunt/rsocket.h>
#include <string.h>

enum move { RECEIVE, SEND, WRITE_MAPPED };

/* Handles EAGAIN. From a blocking call, EAGAIN means that the whole stall limit has already passed. */
static int keep_waiting(const struct stream *stream, struct stall_timer *timer)
{
	return stream->blocks ? fail_peer_silent() : stall_timer_tick(timer, stream->spin_policy);
}

/* One attempt, with the result of send or recv. */
static inline ssize_t try_moving(const struct stream *stream, enum move move, size_t done, size_t length)
{
	unsigned char *bytes = stream->buffer.bytes + done;
	if (stream->polls) {
		struct pollfd wanted = { .fd = stream->fds[0], .events = move == RECEIVE ? POLLIN : POLLOUT };
		int ready = stream->calls->poll(&wanted, 1, stream->blocks ? STALL_LIMIT_MS : 0);
		if (ready == 0)
			errno = EAGAIN;
		if (ready <= 0)
			return -1;
	}
	if (move == WRITE_MAPPED)
		return (ssize_t)riowrite(stream->fds[0], bytes, length, (off_t)done, 0);
	if (move == SEND)
		return stream->calls->send(stream->fds[0], bytes, length, MSG_NOSIGNAL);
	return stream->calls->recv(stream->fds[0], bytes, length, stream->blocks ? MSG_WAITALL : 0);
}

static inline int move_all(const struct stream *stream, enum move move, size_t length)
{
	struct stall_timer timer = { 0 };
	for (size_t done = 0; done < length;) {
		if (stop_signal)
			return fail("interrupted");
		ssize_t moved = try_moving(stream, move, done, length - done);
		if (moved > 0) {
			done += (size_t)moved;
			timer = (struct stall_timer){ 0 };
		} else if (moved == 0) {
			return move == WRITE_MAPPED ? fail("riowrite does not know the other end's mapping")
			                            : fail_peer_closed();
		} else if (errno == EAGAIN) {
			if (keep_waiting(stream, &timer) < 0)
				return FAILED;
		} else if (errno != EINTR) {
			return fail("cannot %s: %s", move == RECEIVE ? "receive" : "send", strerror(errno));
		}
	}
	return 0;
}

int stream_send(struct trial *trial, size_t size)
{
	struct stream *stream = trial->state;
	if (stream->verifies)
		pattern_fill(stream->buffer.bytes, size, stream->sent++);
	return move_all(stream, SEND, size);
}

int stream_receive(struct trial *trial, size_t size)
{
	struct stream *stream = trial->state;
	if (move_all(stream, RECEIVE, size) < 0)
		return FAILED;
	meter_received(&trial->meter, size);
	return stream->verifies ? pattern_check(stream->buffer.bytes, size, stream->received++) : 0;
}

int stream_write_mapped(struct trial *trial, size_t size)
{
	return move_all(trial->state, WRITE_MAPPED, size);
}

int stream_start(struct trial *trial, size_t size)
{
	struct stream *stream = trial->state;
	if (buffer_grow(&stream->buffer, size) < 0)
		return FAILED;
	/* Exchange one byte, so that neither meter counts the time that the other end takes to get ready. */
	int (*first)(struct trial *, size_t) = trial->is_client ? stream_send : stream_receive;
	int (*second)(struct trial *, size_t) = trial->is_client ? stream_receive : stream_send;
	if (first(trial, 1) < 0 || second(trial, 1) < 0)
		return FAILED;
	meter_start(&trial->meter);
	return 0;
}
