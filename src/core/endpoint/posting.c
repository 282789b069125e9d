/* Queues an operation that could not complete at once, and waits for it if the program asked to. */
#include "core/endpoint/posting.h"

#include "base/sleep.h"

enum { ROUNDS_PER_CLOCK_READ = 8 };

struct operation *operation_new(shunt_connection *connection, size_t message_size)
{
	struct event *event = event_new(connection, SHUNT_EVENT_DONE, sizeof(struct operation) + message_size);
	if (!event)
		return NULL;
	struct operation *operation = (struct operation *)(void *)event_bytes(event);
	*operation = (struct operation){ .message_size = message_size, .deadline = NEVER };
	list_init(&operation->in_awaiting);
	return operation;
}

static void spin_for(shunt_connection *connection, struct operation *operation)
{
	shunt_endpoint *endpoint = connection->endpoint;
	struct spin spin;
	for (spin_begin(&spin, &endpoint->spin_history, NEVER, ROUNDS_PER_CLOCK_READ); spin_again(&spin);) {
		endpoint->has_polled = true;
		if (connection_progress(connection, INT_MAX))
			progress_schedule(connection);
		if (operation->completed) {
			spin_succeeded(&spin);
			return;
		}
		endpoint_leave(endpoint);
		endpoint_enter(endpoint);
	}
}

/* Waits for the operation to complete. Neither a signal nor a cancellation ends the wait, since an operation cannot be
 * withdrawn. */
static int wait_for(shunt_connection *connection, struct operation *operation, uint64_t *before)
{
	shunt_endpoint *endpoint = connection->endpoint;
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (!operation->completed)
		spin_for(connection, operation);
	connection->waiters++;
	if (!operation->completed)
		progress_hand_over(connection);
	while (operation->completed != 1) {
		operation->completed = 2;
		endpoint_leave(endpoint);
		sleep_on_word(&operation->completed, 2, NEVER);
		endpoint_enter(endpoint);
	}
	connection->waiters--;
	pthread_setcancelstate(cancel_state, NULL);
	int status = event_of(operation)->public.status;
	if (before && status == 0)
		*before = operation->access.before;
	event_free(event_of(operation));
	return status;
}

int operation_submit(shunt_connection *connection, struct operation *operation, void *context, unsigned flags,
                     uint64_t *before)
{
	shunt_endpoint *endpoint = connection->endpoint;
	int result = -ENOMEM;
	if (operation) {
		operation->flags = flags;
		event_of(operation)->public.context = context;
		/* A leased access may have been sent already. */
		const bool is_access = operation->owes_access || list_linked(&operation->in_awaiting);
		event_of(operation)->public.size = is_access ? operation->access.size : operation->message_size;
		if (connection->timeout)
			deadlines_schedule(connection, operation->deadline = deadline_after(connection->timeout));
		connection->pending++;
		connection->queued_bytes += operation->message_size;
		/* A message written in the link goes first: it is already ahead of any posted while it was reserved. */
		list_insert_after(operation->began ? &connection->queued : connection->queued.previous,
		                  &operation->in_connection);
		expect_answer(connection);
		if (connection->link && connection->link->path == PATH_TCP)
			batching_pump(connection, operation);
		else
			connection_pump(connection);
		/* A program that only sends never polls, so receive the peer's credit here. This counts as a poll;
		 * otherwise the service thread would wake for each batch of credit, and take away the lock's bias. */
		if (!list_empty(&connection->queued) && connection->link && connection->link->source.doorbell_events) {
			endpoint->has_polled = true;
			connection_progress(connection, INT_MAX);
		}
		progress_schedule(connection);
		result = flags & SHUNT_WAIT ? wait_for(connection, operation, before) : 0;
	}
	endpoint_leave(endpoint);
	return result;
}

int shunt_fence(shunt_connection *connection, void *context, unsigned flags)
{
	int error = enter_to_post(connection, flags);
	return error ? error
	             : operation_submit(connection, operation_new(connection, 0), context, flags | SHUNT_FENCE, NULL);
}
