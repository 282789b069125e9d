/* Lets a burst of small operations share system calls, on a link where each flush is one.
 *
 * An operation that is posted alone, or soon after a poll, is flushed at once. Once several have been posted back to
 * back, the socket is the bottleneck, so later ones stay in the link's queue. They go when enough have gathered, at the
 * program's next poll, at the service thread's tick if the program stops calling, or at exit. */
#include "core/endpoint/operation.h"

enum { POSTS_BEFORE_BATCHING = 4, BATCH_BYTES = 32 * KIB, RECORD_OVERHEAD = 16 };
/* Less than the send of one packet costs, so waiting for the next post cannot lose more than it saves. */
#define BACK_TO_BACK (2 * MICROSECOND)

static struct list endpoints = { &endpoints, &endpoints }; /* under the control lock */

/* The tick finishes only hot connections. The software device judges for itself when its packets must go. */
static bool may_batch(const shunt_connection *connection, const struct operation *operation)
{
	return !(operation->flags & SHUNT_WAIT) && list_linked(&connection->in_hot) && !connection->endpoint->consumer;
}

void batching_pump(shunt_connection *connection, const struct operation *operation)
{
	struct batch *batch = &connection->batch;
	uint64_t now = clock_now();
	batch->posts = now - batch->posted_at < BACK_TO_BACK ? batch->posts + 1 : 0;
	batch->bytes +=
		RECORD_OVERHEAD + operation->message_size + (operation->owes_access ? operation->access.size : 0);
	bool holds =
		batch->posts >= POSTS_BEFORE_BATCHING && batch->bytes < BATCH_BYTES && may_batch(connection, operation);
	connection_pump_holding(connection, holds ? HOLD_FLUSH : HOLD_NOTHING);
	batch->posted_at = holds ? now : clock_now();
}

void batching_open(shunt_endpoint *endpoint)
{
	list_append(&endpoints, &endpoint->in_process);
}

void batching_close(shunt_endpoint *endpoint)
{
	list_remove(&endpoint->in_process);
}

static __attribute__((destructor)) void flush_batches_at_exit(void)
{
	if (list_empty(&endpoints))
		return;
	control_lock();
	list_for_each(node, &endpoints) {
		shunt_endpoint *endpoint = container_of(node, shunt_endpoint, in_process);
		if (endpoint_enter_unbiased(endpoint) != 0)
			continue;
		list_for_each(each, &endpoint->hot) {
			shunt_connection *connection = container_of(each, shunt_connection, in_hot);
			if (connection->batch.bytes > 0)
				connection_pump(connection);
		}
		endpoint_leave(endpoint);
	}
	control_unlock();
}
