/* The measured messages of a channel. */
#pragma once

#include "cli/bench/channel.h"

/* Connections of each reliability, for REGISTER_KIND. */
#define MESSAGE_VARIANTS(headline)                                                                                     \
	VARIANT("message", 0, headline), VARIANT("message-unordered", UNORDERED, 0),                                   \
		VARIANT("message-unreliable", UNRELIABLE, 0)

/* Waits until the other end is ready too, and starts the meter. */
int message_start(struct trial *trial);
/* These two verify if the options say so. */
int message_send(struct trial *trial, size_t size, bool awaited);
int message_receive(struct trial *trial, size_t size);

/* For struct kind: the whole workload on each connection, all at once. */
int message_run_many(struct trial *trial, const struct workload *workload);
