/* The connections between two endpoints, for the kinds that use shunt.h. They live in trial->state. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/patience.h"

#include <shunt.h>

struct link {
	shunt_connection *connection; /* whose context is this */
	size_t quiet_load;            /* of the operations posted since the last that was not quiet */
};

struct channel {
	shunt_endpoint *endpoint;
	bool blocks, polls, verifies;
	bool is_served; /* the latest access was carried out by the other end's library */
	struct pace pace;
	uint64_t sent, received;            /* the next seed for --verify, each way */
	struct shunt_event *message;        /* taken from the queue, and not yet asked for */
	uint64_t events_due;                /* operations under way that were not quiet */
	struct buffer heap;                 /* what messages are sent from, or the memory of a registered region */
	struct link links[CONNECTIONS_MAX]; /* in the same order at both ends; a call that names none uses the first */
	/* The rest is window.c's. */
	shunt_region *region;
	unsigned char *source, *target;
	size_t capacity;
	struct shunt_access access;
};

/* For struct kind. */
int channel_open(struct trial *trial);
void channel_close(struct trial *trial);

/* Operations are quiet but for an occasional one, and one that is `awaited` by a later channel_drain. */
int channel_send(struct trial *trial, const void *data, size_t size, bool awaited);
/* The same without waiting for room. Returns 1 if it was posted, 0 if not, or FAILED. */
int channel_try_send(struct trial *trial, size_t link, const void *data, size_t size, bool awaited);
/* A put or a get, as the kind says. It sets the access's flags. */
int channel_access(struct trial *trial, struct shunt_access *access, bool awaited);
/* Waits until every operation up to the last awaited one has completed. */
int channel_drain(struct trial *trial);
/* Stops the meter, and then drains. */
int channel_finish(struct trial *trial);
/* Deals with an event if one waits. */
int channel_look(struct trial *trial);
/* The same, waiting up to so long. Returns 1 if there was one, 0 if not, or FAILED. A message is left in `message`. */
int channel_take_event(struct trial *trial, int timeout_ms);

static inline size_t channel_index_of(const struct trial *trial, const struct shunt_event *message)
{
	const struct channel *channel = trial->state;
	return (size_t)((const struct link *)message->context - channel->links);
}

/* Waits for a message, which must be of this size. The caller releases it. */
int channel_receive(struct trial *trial, size_t size, struct shunt_event **message);
/* The same, and copies it to `out` unless that is NULL. */
int channel_receive_copy(struct trial *trial, void *out, size_t size);
/* Waits for an empty message, for as long as the other end lives: its one-sided work cannot be seen from here. */
int channel_await_turn(struct trial *trial);
/* A message from the client, then one from the server: neither end returns until both have called. */
int channel_exchange(struct trial *trial, const void *ours, void *theirs, size_t size);
