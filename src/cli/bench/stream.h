/* A stream connection over any transport, for the kinds that use sockets. It lives in trial->state. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/patience.h"

struct stream {
	const struct socket_calls *calls;
	int fd, listener; /* -1 when closed */
	bool blocks, polls, verifies;
	struct pace pace;
	uint64_t sent, received; /* the next message's seed for --verify, each way */
	struct buffer buffer;
	struct buffer landing; /* where the other end's riowrite lands */
};

/* For struct kind. The connection is tuned for the kind's shape. */
int stream_open(struct trial *trial);
void stream_close(struct trial *trial);

/* Gets ready for messages of this size, waits until the other end is ready too, and starts the meter. */
int stream_start(struct trial *trial, size_t size);
/* Whole messages, waiting and verifying as the options say. */
int stream_send(struct trial *trial, size_t size);
int stream_receive(struct trial *trial, size_t size);
/* The buffer as it is, with riowrite to offset 0. */
int stream_write_mapped(struct trial *trial, size_t size);
/* While on, TCP may join small messages into segments. Turning it off sends what is held. */
int stream_coalesce(struct trial *trial, bool on);
