/* Sending and receiving the measured messages on a channel, for the message tests in kinds/. */
#pragma once

#include "cli/bench/channel.h"

/* The variants for REGISTER_KIND: one for each reliability of connection. */
#define MESSAGE_VARIANTS(headline)                                                                                     \
	VARIANT("message", 0, headline), VARIANT("message-unordered", UNORDERED, 0),                                   \
		VARIANT("message-unreliable", UNRELIABLE, 0)

/* Waits until the other end is ready too, and starts the meter. */
int message_start(struct trial *trial);
/* Send or receive one message. With --verify they fill in or check its contents. */
int message_send(struct trial *trial, size_t size, bool awaited);
int message_receive(struct trial *trial, size_t size);

/* A kind's `run` for --connections above 1: runs the whole workload on every connection at once. */
int message_run_many(struct trial *trial, const struct workload *workload);
