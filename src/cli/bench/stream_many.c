/* The stream tests with --connections above 1, driven by one poll loop. */
#include "cli/bench/mux.h"
#include "cli/bench/stream.h"

#include <errno.h>
#include <string.h>

static int coalesce(const struct mux *mux, const struct mux_conn *conn, bool on)
{
	return mux->workload->count >= COALESCE_FROM_COUNT ? stream_coalesce(mux->trial, conn->index, on) : 0;
}

static int end_message(struct mux *mux, struct mux_conn *conn, const unsigned char *bytes)
{
	if (!conn->sends)
		return mux_conn_received(mux, conn, bytes);
	mux_conn_end_message(mux, conn);
	return conn->sends ? 0 : coalesce(mux, conn, false);
}

/* Makes one send or recv call. Returns the bytes moved, which may be 0, or FAILED. */
static ssize_t step(struct mux *mux, struct mux_conn *conn)
{
	const struct stream *stream = mux->trial->state;
	int fd = stream->fds[conn->index];
	size_t left = mux->workload->size - conn->done;
	unsigned char *bytes = stream->buffer.bytes + conn->index * mux->workload->size;
	if (conn->sends && !conn->is_begun) {
		mux_conn_begin_sending(mux, conn, bytes);
		if (conn->messages == 0 && coalesce(mux, conn, true) < 0)
			return FAILED;
	}
	ssize_t moved = conn->sends ? stream->calls->send(fd, bytes + conn->done, left, MSG_DONTWAIT | MSG_NOSIGNAL)
	                            : stream->calls->recv(fd, bytes + conn->done, left, MSG_DONTWAIT);
	if (moved == 0)
		return fail_peer_closed();
	if (moved < 0 && errno != EAGAIN && errno != EINTR)
		return fail("cannot %s: %s", conn->sends ? "send" : "receive", strerror(errno));
	if (moved < 0)
		return 0;
	conn->done += (size_t)moved;
	return (size_t)moved == left && end_message(mux, conn, bytes) < 0 ? FAILED : moved;
}

/* Serves one ready connection, up to its share of the round. Returns the bytes moved, or FAILED. */
static ssize_t serve_connection(struct mux *mux, struct mux_conn *conn)
{
	ssize_t total = 0;
	for (int calls = 0; calls < ROUND_CALLS_MAX && total < ROUND_BYTES_MAX; calls++) {
		bool was_sending = conn->sends;
		ssize_t moved = step(mux, conn);
		if (moved < 0)
			return FAILED;
		total += moved;
		bool awaits_answer = was_sending && !conn->sends;
		if (moved == 0 || awaits_answer || !mux_conn_is_active(mux, conn, mux_now(mux)))
			break;
	}
	return total;
}

static int serve_ready(struct mux *mux)
{
	const struct stream *stream = mux->trial->state;
	struct pollfd wanted[CONNECTIONS_MAX];
	const size_t count = mux->count;
	uint64_t now = mux_now(mux);
	for (size_t i = 0; i < count; i++)
		wanted[i] = (struct pollfd){ .fd = mux_conn_is_active(mux, &mux->each[i], now) ? stream->fds[i] : -1,
			                     .events = mux->each[i].sends ? POLLOUT : POLLIN };
	int ready = stream->calls->poll(wanted, count, mux_sleep_ms(mux, now));
	if (ready < 0 && errno != EINTR)
		return fail("cannot poll the connections: %s", strerror(errno));
	bool has_moved = false;
	for (size_t i = 0; ready > 0 && i < count; i++) {
		ssize_t moved = wanted[i].revents ? serve_connection(mux, &mux->each[i]) : 0;
		if (moved < 0)
			return FAILED;
		has_moved |= moved > 0;
	}
	return has_moved;
}

int stream_run_many(struct trial *trial, const struct workload *workload)
{
	struct stream *stream = trial->state;
	struct mux mux = { .trial = trial, .workload = workload, .sent = &stream->sent, .received = &stream->received };
	if (stream_start(trial, workload->size * stream->count) < 0 || mux_run(&mux, serve_ready) < 0)
		return FAILED;
	meter_stop(&trial->meter);
	return 0;
}
