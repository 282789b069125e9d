/* A queue of events with an eventfd that counts its entries, which programs poll and may make non-blocking. Completion
 * channels, asynchronous events and the connection manager's channels each use one. The adapter's lock guards the
 * queue. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/list.h"

/* Must be the first member of a block from malloc, since the queue frees entries through this pointer. */
struct queued_event {
	struct list in_queue;
	const void *subject; /* the object that the event is about */
};

struct event_queue {
	int fd;
	struct list queue;
	/* How many threads may be reading the descriptor; too high once one has been cancelled. It rises only under the
	 * lock. */
	atomic_uint readers;
};

int event_queue_open(struct event_queue *event_queue);
/* Closes the descriptor, and frees the events that are still queued. */
void event_queue_close(struct event_queue *event_queue);
void event_queue_post(struct event_queue *event_queue, struct queued_event *queued_event);
/* Moves the events about `subject` to the queue `to`, or frees them if `to` is NULL. */
void event_queue_withdraw(struct event_queue *event_queue, const void *subject, struct event_queue *to);
/* Takes the oldest event. Call it without the lock. It waits unless the descriptor is non-blocking, and is a
 * cancellation point. Returns 0 with the adapter's lock held and the event owned by the caller, or a negative errno. */
int event_queue_take(struct event_queue *event_queue, struct queued_event **out);
