/* A queue of events behind a descriptor that programs poll, and make non-blocking if they like. The adapter's lock
 * guards the queue. The descriptor counts its entries. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/list.h"

/* The start of something from malloc. */
struct notice {
	struct list in_queue;
	const void *subject;
};

struct notices {
	int fd;
	struct list queue;
	/* Threads that may be reading the descriptor, or more once one has been cancelled. It rises only under the
	 * lock. */
	atomic_uint takers;
};

int notices_open(struct notices *notices);
/* Frees those that wait. */
void notices_close(struct notices *notices);
void notices_post(struct notices *notices, struct notice *notice);
/* Moves those about a subject to another queue, or with NULL frees them. */
void notices_withdraw(struct notices *notices, const void *subject, struct notices *to);
/* Call it without the lock. It waits unless the descriptor is non-blocking, and is a cancellation point. On success the
 * caller has the notice, and the adapter's lock. */
int notices_take(struct notices *notices, struct notice **out);
