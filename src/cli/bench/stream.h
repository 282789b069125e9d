/* One end's stream sockets, over any transport. The stream and riowrite tests in kinds/ keep this in trial->state. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/stall_timer.h"

/* A shorter burst does not repay the two calls that turn coalescing on and off. */
enum { COALESCE_FROM_COUNT = 64 };

struct stream {
	const struct socket_calls *calls;
	int listener; /* -1 when closed */
	size_t count; /* of fds */
	bool blocks, polls, verifies;
	struct spin_policy spin_policy;
	uint64_t sent, received; /* the next --verify seed in each direction */
	struct buffer buffer;
	struct buffer mapped_buffer; /* the buffer that the other end writes to with riowrite */
	int fds[CONNECTIONS_MAX];    /* in the same order at both ends */
};

/* The `open` and `close` operations of struct kind. The sockets are tuned for the kind's shape. */
int stream_open(struct trial *trial);
void stream_close(struct trial *trial);

/* Gets ready for messages of this size, waits until the other end is ready too, and starts the meter. */
int stream_start(struct trial *trial, size_t size);
/* Send or receive one whole message on the first connection, waiting and verifying as the options say. */
int stream_send(struct trial *trial, size_t size);
int stream_receive(struct trial *trial, size_t size);
/* Writes `size` bytes of stream->buffer to offset 0 of the other end's mapping, with riowrite. */
int stream_write_mapped(struct trial *trial, size_t size);
/* Clears TCP_NODELAY while `on`, so that TCP may join small messages. Turning it off sends any bytes held back. */
int stream_coalesce(struct trial *trial, size_t connection, bool on);

/* A kind's `run` for --connections above 1: runs the whole workload on every connection at once. */
int stream_run_many(struct trial *trial, const struct workload *workload);
