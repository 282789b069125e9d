/* A channel is one end's shunt.h endpoint with its connections to the other end. The message, put and get tests in
 * kinds/ use one, and keep it in trial->state. An operation is "quiet" if it is posted with SHUNT_QUIET, and so gives
 * no event when it succeeds. */
#pragma once

#include "cli/bench/buffer.h"
#include "cli/bench/stall_timer.h"

#include <shunt.h>

struct channel_conn {
	shunt_connection *connection; /* its context points to this structure */
	/* The load (see QUIET_LOAD_MAX) of the quiet operations posted since the last that gave an event. */
	size_t quiet_load;
};

struct channel {
	shunt_endpoint *endpoint;
	bool blocks, polls, verifies;
	bool is_served; /* the latest access was carried out by the other end's library */
	struct spin_policy spin_policy;
	uint64_t sent, received; /* the next --verify seed in each direction */
	/* A message taken from the event queue that channel_receive has not yet returned. */
	struct shunt_event *message;
	uint64_t events_due; /* completion events still expected */
	struct buffer heap;  /* the send buffer for messages, or the memory of a registered region */
	/* In the same order at both ends; functions that take no index use the first. */
	struct channel_conn conns[CONNECTIONS_MAX];
	/* The fields below belong to window.c. */
	shunt_region *region;
	unsigned char *source, *target;
	size_t capacity;
	struct shunt_access access;
};

/* The `open` and `close` operations of struct kind. */
int channel_open(struct trial *trial);
void channel_close(struct trial *trial);

/* Sends a message on the first connection, waiting for room. Set `awaited` if a later channel_drain must wait for this
 * message. Other operations are posted quiet, except for an occasional one. */
int channel_send(struct trial *trial, const void *data, size_t size, bool awaited);
/* As channel_send, on the connection `index` and without waiting for room. Returns 1 if the message was posted, 0 if
 * there was no room, or FAILED. */
int channel_try_send(struct trial *trial, size_t index, const void *data, size_t size, bool awaited);
/* Posts a get if the kind has the trait GETS, and otherwise a put. Overwrites access->flags. */
int channel_access(struct trial *trial, struct shunt_access *access, bool awaited);
/* Waits until every operation up to the last awaited one has completed. */
int channel_drain(struct trial *trial);
/* Stops the meter, and then calls channel_drain. */
int channel_finish(struct trial *trial);
/* Handles one event if one is queued, without waiting. */
int channel_poll(struct trial *trial);
/* Handles one event, waiting up to `timeout_ms` for it. Returns 1 if there was an event, 0 if not, or FAILED. A message
 * event is left in channel->message. */
int channel_take_event(struct trial *trial, int timeout_ms);

/* Returns the index of the connection on which `message` arrived. */
static inline size_t channel_index_of(const struct trial *trial, const struct shunt_event *message)
{
	const struct channel *channel = trial->state;
	return (size_t)((const struct channel_conn *)message->context - channel->conns);
}

/* Waits for a message, and fails unless it has `size` bytes. The caller passes *message to shunt_release. */
int channel_receive(struct trial *trial, size_t size, struct shunt_event **message);
/* As channel_receive, but copies the message to `out` (unless that is NULL) and releases it. */
int channel_receive_copy(struct trial *trial, void *out, size_t size);
/* Waits for the empty message that ends the other end's turn. There is no stall limit, because that end's puts and gets
 * show no progress here; the keepalive detects a dead peer. */
int channel_await_turn(struct trial *trial);
/* Swaps `size` bytes with the other end; the client sends first. Neither end returns until both have called. */
int channel_exchange(struct trial *trial, const void *ours, void *theirs, size_t size);
