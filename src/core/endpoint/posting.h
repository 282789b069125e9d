/* The steps shared by the calls that post an operation: messages.c, zero_copy.c and one_sided.c. Each call first tries
 * to complete at once, which needs no struct operation, and otherwise makes one and submits it. */
#pragma once

#include "core/endpoint/operation.h"

/* Takes the endpoint's lock and returns 0 if the connection can take one more operation. Else a negative errno. */
static inline int enter_to_post(shunt_connection *connection, unsigned flags)
{
	if (unlikely(!connection || (flags & ~(unsigned)OPERATION_FLAGS)))
		return -EINVAL;
	shunt_endpoint *endpoint = connection->endpoint;
	int error = endpoint_enter(endpoint);
	if (unlikely(error))
		return error;
	if (unlikely(connection->state != CONNECTION_OPEN))
		error = connection->state == CONNECTION_ENDED ? connection->error : -ENOTCONN;
	else if (unlikely(connection->pending >= endpoint->option[SHUNT_PENDING_MAX] ||
	                  connection->queued_bytes >= QUEUED_BYTES_MAX))
		error = -EAGAIN;
	if (unlikely(error))
		endpoint_leave(endpoint);
	return error;
}

/* Whether a new operation may go at once without overtaking an earlier one. */
static inline bool nothing_is_pending(const shunt_connection *connection)
{
	return list_empty(&connection->queued) && list_empty(&connection->started) && !connection->reserved &&
	       !connection->ordering_error;
}

/* Adds the connection to those that the program's polls look at, since the peer is likely to answer soon. */
static inline void expect_answer(shunt_connection *connection)
{
	if (unlikely(!list_linked(&connection->in_hot)) && !endpoint_is_watched(connection->endpoint))
		progress_make_hot(connection);
}

/* Allocates the DONE event, if the flags ask for one, of an operation that will complete within its call. False if
 * there is no memory. */
static inline bool prepare_event(shunt_connection *connection, unsigned flags, struct event **event)
{
	*event = NULL;
	return (flags & (SHUNT_QUIET | SHUNT_WAIT)) || (*event = event_new(connection, SHUNT_EVENT_DONE, 0)) != NULL;
}

static inline void report_done(struct event *event, void *context, size_t size)
{
	event->public.context = context;
	event->public.size = size;
	event->public.connection->pending++;
	event_enqueue(event);
}

/* Makes an operation with room for a message of that size. Returns NULL if there is no memory. */
struct operation *operation_new(shunt_connection *connection, size_t message_size);
/* Queues the operation, sends what can go, waits if the flags say SHUNT_WAIT, and releases the endpoint's lock. A NULL
 * operation gives -ENOMEM. *before, if given, gets an awaited atomic's old value. */
int operation_submit(shunt_connection *connection, struct operation *operation, void *context, unsigned flags,
                     uint64_t *before);
