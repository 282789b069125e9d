/* A connection between two endpoints, for the kinds that use shunt.h. It lives in trial->state. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/patience.h"

#include <shunt.h>

struct channel {
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	bool blocks, polls, verifies;
	bool is_served; /* the latest access was carried out by the other end's library */
	struct pace pace;
	uint64_t sent, received;     /* the next seed for --verify, each way */
	struct shunt_event *message; /* taken from the queue, and not yet asked for */
	uint64_t events_due;         /* operations under way that were not quiet */
	size_t quiet_load;           /* of those posted since the last such */
	struct buffer heap;          /* what messages are sent from, or the memory of a registered region */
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
/* A put or a get, as the kind says. It sets the access's flags. */
int channel_access(struct trial *trial, struct shunt_access *access, bool awaited);
/* Waits until every operation up to the last awaited one has completed. */
int channel_drain(struct trial *trial);
/* Stops the meter, and then drains. */
int channel_finish(struct trial *trial);
/* Deals with an event if one waits. */
int channel_look(struct trial *trial);

/* Waits for a message, which must be of this size. The caller releases it. */
int channel_receive(struct trial *trial, size_t size, struct shunt_event **message);
/* The same, and copies it to `out` unless that is NULL. */
int channel_receive_copy(struct trial *trial, void *out, size_t size);
/* Waits for an empty message, for as long as the other end lives: its one-sided work cannot be seen from here. */
int channel_await_turn(struct trial *trial);
/* A message from the client, then one from the server: neither end returns until both have called. */
int channel_exchange(struct trial *trial, const void *ours, void *theirs, size_t size);
