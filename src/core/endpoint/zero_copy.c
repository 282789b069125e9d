/* shunt_reserve and shunt_commit: a message that the program writes in place, in a buffer of ours. */
#include "core/endpoint/posting.h"

/* Reserves the buffer in the link if the message can go at once, and else in the operation that will carry it. */
static int reserve_buffer(shunt_connection *connection, size_t size)
{
	if (connection->reserved)
		return -EBUSY;
	/* Nothing is sent while the link has a reservation. A busy tcp link may be holding a batch or an ack, and a
	 * peer with a lease needs its results. */
	bool may_hold_records = (connection->busy && connection->link->path == PATH_TCP) ||
	                        connection->lease.is_given || connection->lease.is_announced;
	char *room = nothing_is_pending(connection) && !may_hold_records ? message_begin(connection, size, 0) : NULL;
	struct operation *operation = operation_new(connection, room ? 0 : size);
	if (!operation && room)
		connection->link->ops->commit(connection->link, 0, false);
	if (!operation)
		return -ENOMEM;
	connection->reserved_event = event_of(operation);
	connection->reserved = room ? room : operation->message;
	connection->reserved_is_in_link = room != NULL;
	connection->reserved_size = size;
	return 0;
}

int shunt_reserve(shunt_connection *connection, size_t size, void **buffer)
{
	int error = !buffer ? -EINVAL : size > SHUNT_MESSAGE_MAX ? -EMSGSIZE : enter_to_post(connection, 0);
	if (error)
		return error;
	if ((error = reserve_buffer(connection, size)) == 0)
		*buffer = connection->reserved;
	endpoint_leave(connection->endpoint);
	return error;
}

static struct operation *reserved_operation(const shunt_connection *connection)
{
	return (struct operation *)(void *)event_bytes(connection->reserved_event);
}

void connection_cancel_reservation(shunt_connection *connection)
{
	if (!connection->reserved)
		return;
	if (connection->reserved_is_in_link)
		connection->link->ops->commit(connection->link, 0, false);
	connection->reserved = NULL;
	event_free(connection->reserved_event);
	if (connection->state == CONNECTION_ENDED)
		deadlines_schedule(connection, 0); /* its link could not be closed until now */
}

/* Submits the reserved message, and releases the endpoint's lock. */
static int commit(shunt_connection *connection, size_t size, void *context, unsigned flags)
{
	struct operation *operation = reserved_operation(connection);
	operation->owes_message = !connection->reserved_is_in_link;
	connection->reserved = NULL;
	operation->message_size = size;
	if (connection->reserved_is_in_link) {
		message_end(connection, size);
		operation->message_number = message_number_to_await(connection);
		operation->began = true;
	}
	return operation_submit(connection, operation, context, flags, NULL);
}

int shunt_commit(shunt_connection *connection, size_t size, void *context, unsigned flags)
{
	int error = connection ? endpoint_enter(connection->endpoint) : -EINVAL;
	if (error)
		return error;
	if (!connection->reserved || size > connection->reserved_size || (flags & ~(unsigned)OPERATION_FLAGS))
		error = -EINVAL;
	else if (connection->state != CONNECTION_OPEN)
		error = connection->error;
	else
		return commit(connection, size, context, flags);
	connection_cancel_reservation(connection);
	connection_pump(connection);
	progress_schedule(connection);
	endpoint_leave(connection->endpoint);
	return error;
}
