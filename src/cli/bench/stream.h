/* The stream connections over any transport, for the kinds that use sockets. They live in trial->state. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/patience.h"

/* A shorter burst does not repay the two calls that turn coalescing on and off. */
enum { COALESCE_FROM_COUNT = 64 };

struct stream {
	const struct socket_calls *calls;
	int listener; /* -1 when closed */
	size_t count; /* of fds */
	bool blocks, polls, verifies;
	struct pace pace;
	uint64_t sent, received; /* the next message's seed for --verify, each way */
	struct buffer buffer;
	struct buffer landing;    /* where the other end's riowrite lands */
	int fds[CONNECTIONS_MAX]; /* in the same order at both ends */
};

/* For struct kind. The connections are tuned for the kind's shape. */
int stream_open(struct trial *trial);
void stream_close(struct trial *trial);

/* Gets ready for messages of this size, waits until the other end is ready too, and starts the meter. */
int stream_start(struct trial *trial, size_t size);
/* Whole messages on the first connection, waiting and verifying as the options say. */
int stream_send(struct trial *trial, size_t size);
int stream_receive(struct trial *trial, size_t size);
/* The buffer as it is, with riowrite to offset 0. */
int stream_write_mapped(struct trial *trial, size_t size);
/* While on, TCP may join small messages into segments. Turning it off sends what is held. */
int stream_coalesce(struct trial *trial, size_t connection, bool on);

/* For struct kind: the whole workload on each connection, all at once. */
int stream_run_many(struct trial *trial, const struct workload *workload);
