/* Lets a burst of small operations share system calls, on a link where each flush is one.
 *
 * An operation that is posted alone, or soon after a poll, is flushed at once. Once several have been posted back to
 * back, the socket is the bottleneck, so later ones stay in the link's queue. They go when enough have gathered, at the
 * program's next poll, at the service thread's tick if the program stops calling, or at exit. */
#include "base/owned_lock.h"
#include "core/endpoint/operation.h"

enum { POSTS_BEFORE_BATCHING = 4, BATCH_BYTES = 32 * KIB, RECORD_OVERHEAD = 16 };
/* About what it costs to send one packet: a program that posts faster than this is held up by its sends. */
#define BACK_TO_BACK (4 * MICROSECOND)
/* A shorter pause, such as for a page fault, flushes the batch but does not end the burst. */
#define END_OF_BURST (50 * MICROSECOND)
/* Exit waits no longer for endpoints_lock, whose holder may be stuck in a signal handler. */
#define EXIT_LOCK_TIMEOUT SECOND

/* The endpoints that process `owner` has open. Their lock is not the control lock, which exit must not wait for: a
 * signal handler may call exit amid a poll, while the service thread holds that lock and waits for the endpoint's. */
static struct list endpoints = { &endpoints, &endpoints };
static struct owned_lock endpoints_lock;
static _Atomic int owner;

/* The tick finishes only hot connections. The software device judges for itself when its packets must go. */
static bool may_batch(const shunt_connection *connection, const struct operation *operation)
{
	return !(operation->flags & SHUNT_WAIT) && list_linked(&connection->in_hot) && !connection->endpoint->consumer;
}

/* A program that floods a link does not poll, so the service thread would wake for every ack, and take the processor
 * from it. One receive is cheap beside so large a send. */
static void poll_amid_flood(shunt_connection *connection)
{
	size_t posts = connection->batch.posts;
	connection->endpoint->has_polled = true;
	connection_progress(connection, 1);
	connection->batch.posts = posts;
}

void batching_pump(shunt_connection *connection, const struct operation *operation)
{
	struct batch *batch = &connection->batch;
	uint64_t now = clock_now();
	if (now - batch->posted_at < BACK_TO_BACK)
		batch->posts++;
	else
		batch->posts =
			now - batch->posted_at < END_OF_BURST ? min_size(batch->posts, POSTS_BEFORE_BATCHING - 1) : 0;
	batch->bytes +=
		RECORD_OVERHEAD + operation->message_size + (operation->owes_access ? operation->access.size : 0);
	bool is_full = batch->bytes >= BATCH_BYTES;
	bool holds = batch->posts >= POSTS_BEFORE_BATCHING && !is_full && may_batch(connection, operation);
	connection_pump_holding(connection, holds ? HOLD_FLUSH : HOLD_NOTHING);
	if (is_full && !connection->endpoint->consumer)
		poll_amid_flood(connection);
	batch->posted_at = holds ? now : clock_now();
}

static void forget_parents_endpoints(void)
{
	list_init(&endpoints);
	endpoints_lock = (struct owned_lock){ 0 };
}

void batching_open(shunt_endpoint *endpoint)
{
	static struct fork_action in_child = { .run = forget_parents_endpoints };
	process_on_fork(&in_child);
	owner = process_id();
	owned_lock(&endpoints_lock, NEVER);
	list_append(&endpoints, &endpoint->in_process);
	owned_unlock(&endpoints_lock);
}

void batching_close(shunt_endpoint *endpoint)
{
	owned_lock(&endpoints_lock, NEVER);
	list_remove(&endpoint->in_process);
	owned_unlock(&endpoints_lock);
}

/* Sends the batches, acks and results of puts that were left for a poll or a tick. */
static __attribute__((destructor)) void flush_held_at_exit(void)
{
	/* Asks the kernel, since a child of vfork or _Fork has run no fork action. */
	if (!owner || owner != sys(SYS_getpid) || !owned_lock(&endpoints_lock, EXIT_LOCK_TIMEOUT))
		return;
	list_for_each(node, &endpoints) {
		shunt_endpoint *endpoint = container_of(node, shunt_endpoint, in_process);
		if (endpoint_enter_unbiased(endpoint) != 0)
			continue;
		list_for_each(each, &endpoint->hot) {
			shunt_connection *connection = container_of(each, shunt_connection, in_hot);
			if (connection->busy && connection->link->path == PATH_TCP)
				connection_pump(connection);
		}
		endpoint_leave(endpoint);
	}
	owned_unlock(&endpoints_lock);
}
