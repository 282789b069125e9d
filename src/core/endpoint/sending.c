/* Moving operations along: from queued, to started, to complete. */
#include "base/sleep.h"
#include "core/endpoint/operation.h"

/* A status matters only to waiting operations, whose connection has a tick running or is armed for any record. A
 * request for a lease is only for a program that polls. */
static bool is_urgent(const struct record_head *head)
{
	return head->type != RECORD_STATUS && (head->type != RECORD_LEASE || head->value != LEASE_ASKED);
}

bool connection_send(shunt_connection *connection, const void *head, size_t head_size, const void *bytes, size_t size)
{
	struct link *link = connection->link;
	char *room = link->ops->reserve(link, head_size + size);
	connection->lacks_room = !room;
	if (!room)
		return false;
	memcpy(room, head, head_size);
	if (size > 0)
		memcpy(room + head_size, bytes, size);
	link->ops->commit(link, head_size + size, is_urgent(head));
	return true;
}

size_t connection_send_chunks(shunt_connection *connection, struct record_head head, const char *bytes, size_t size)
{
	struct link *link = connection->link;
	size_t sent = 0, piece;
	if (link->ops->send_records && size >= LINK_UNCOPIED_MIN) {
		sent = link->ops->send_records(link, (struct iovec){ &head, sizeof head }, bytes, size, CHUNK);
		connection->lacks_room = sent < size;
		return sent;
	}
	while ((piece = min_size(size - sent, CHUNK)) > 0 &&
	       connection_send(connection, &head, sizeof head, bytes + sent, piece))
		sent += piece;
	return sent;
}

struct operation *operation_awaiting(const shunt_connection *connection)
{
	return list_empty(&connection->awaiting)
	               ? NULL
	               : container_of(connection->awaiting.next, struct operation, in_awaiting);
}

void operation_stop_awaiting(shunt_connection *connection, struct operation *operation)
{
	connection->awaited_count -= list_linked(&operation->in_awaiting);
	list_remove(&operation->in_awaiting);
}

void operation_complete(shunt_connection *connection, struct operation *operation, int status)
{
	struct event *event = event_of(operation);
	list_remove(&operation->in_connection);
	operation_stop_awaiting(connection, operation);
	if (operation->local)
		operation->local->local_users--;
	connection->queued_bytes -= operation->message_size;
	event->public.value = operation->access.before;
	if (event->public.status == 0)
		event->public.status = status;
	if (!(operation->flags & SHUNT_WAIT) && (event->public.status || !(operation->flags & SHUNT_QUIET))) {
		event_enqueue(event);
		return;
	}
	connection->pending--;
	/* With SHUNT_WAIT the waiting thread frees the event, which it cannot do until we release the lock. */
	if (!(operation->flags & SHUNT_WAIT))
		event_free(event);
	else if (atomic_exchange(&operation->completed, 1) == 2)
		wake_word(&operation->completed);
}

static void begin_awaiting(shunt_connection *connection, struct operation *operation, enum way way)
{
	operation->began = true;
	event_of(operation)->public.way = (enum shunt_way)way;
	list_append(&connection->awaiting, &operation->in_awaiting);
	connection->awaited_count++;
	connection->awaits_device = way == WAY_DEVICE;
	connection->device_accesses += way == WAY_DEVICE;
}

void operation_await_target(shunt_connection *connection, struct operation *operation, size_t bytes_sent)
{
	operation->moved = bytes_sent;
	count_access(connection, &operation->access, WAY_SERVED);
	begin_awaiting(connection, operation, WAY_SERVED);
}

static bool send_access_head(shunt_connection *connection, struct operation *operation)
{
	const struct access *access = &operation->access;
	const struct access_record record = {
		{ .type = RECORD_ACCESS, .flags = (uint8_t)access->kind },
		operation->handle,
		access->offset,
		access->size,
		access->operand,
		access->expected,
	};
	/* A large put's bytes all go in later records, if the link can send those without a copy. */
	bool is_uncopied = connection->link->ops->send_records && access->size >= LINK_UNCOPIED_MIN;
	size_t first = access->kind == ACCESS_PUT && !is_uncopied ? min_size(access->size, CHUNK) : 0;
	if (connection->awaited_count + connection->results_to_drop >= ACCESSES_AWAITED_MAX ||
	    (connection->awaits_device && connection->awaited_count > 0) ||
	    !connection_send(connection, &record, sizeof record, access->local, first))
		return false;
	operation_await_target(connection, operation, first);
	return true;
}

static bool ask_target(shunt_connection *connection, struct operation *operation)
{
	const struct record_head head = { .type = RECORD_PUT_DATA };
	const struct access *access = &operation->access;
	if (!operation->began && !send_access_head(connection, operation))
		return false;
	if (access->kind != ACCESS_PUT)
		return true;
	operation->moved += connection_send_chunks(connection, head, access->local + operation->moved,
	                                           access->size - operation->moved);
	return operation->moved == access->size;
}

void connection_look_up(shunt_connection *connection, const struct shunt_handle *handle)
{
	const struct handle_record record = { { .type = RECORD_LOOKUP }, *handle };
	if (!connection->looking_up && connection_send(connection, &record, sizeof record, NULL, 0)) {
		connection->looking_up = true;
		connection->looked_up = *handle;
	}
}

static bool start_access(shunt_connection *connection, struct operation *operation)
{
	struct shunt_event *event = &event_of(operation)->public;
	if (!connection->link->ops->access || operation->must_be_served || operation->access.size == 0)
		return ask_target(connection, operation);
	struct remote *remote = remote_find(connection, &operation->handle);
	if (!remote) {
		connection_look_up(connection, &operation->handle);
		return false;
	}
	/* A direct access would overtake those that the target has yet to serve. */
	const bool is_behind =
		connection->awaited_count + connection->results_to_drop > 0 && !connection->awaits_device;
	if (remote->grant.way != WAY_SERVED &&
	    !(is_behind && remote->grant.way == WAY_KERNEL && access_is_atomic(operation->access.kind))) {
		if (is_behind) {
			lease_drop(&connection->lease); /* whose results would go on holding up direct accesses */
			return false;
		}
		int status = access_directly(connection, remote, &operation->access);
		event->way = (enum shunt_way)remote->grant.way;
		if (status == -EINPROGRESS)
			begin_awaiting(connection, operation, WAY_DEVICE);
		connection->lacks_room |= status == -EAGAIN;
		if (status == -EINPROGRESS || status == -EAGAIN)
			return status == -EINPROGRESS;
		if (status == -ESTALE)
			remote_forget(connection, &operation->handle);
		if (status != -EOPNOTSUPP) {
			event->status = status == -ESTALE ? -ENOENT : status;
			return operation->began = true;
		}
	}
	operation->must_be_served = true;
	return ask_target(connection, operation);
}

static bool start_message(shunt_connection *connection, struct operation *operation)
{
	bool awaits_result = list_linked(&operation->in_awaiting);
	/* The target knows when a put has landed, but not when the bytes of a get have. */
	if (awaits_result && operation->access.kind != ACCESS_PUT)
		return false;
	char *room = message_begin(connection, operation->message_size,
	                           awaits_result && !connection->awaits_device ? MESSAGE_IF_PUT_SUCCEEDED : 0);
	if (!room)
		return false;
	memcpy(room, operation->message, operation->message_size);
	message_end(connection, operation->message_size);
	operation->message_number = message_number_to_await(connection);
	return true;
}

/* Sends what it can of the operation. Returns whether all of it has been sent, or never will be. */
static bool start(shunt_connection *connection, struct operation *operation)
{
	int *status = &event_of(operation)->public.status;
	if (!operation->began && connection->ordering_error && !*status)
		*status = connection->ordering_error;
	if (!operation->began && (operation->flags & SHUNT_FENCE) && !list_empty(&connection->started))
		return false;
	if (operation->owes_access && (operation->began || !*status) && !start_access(connection, operation))
		return false;
	operation->owes_access = false;
	return !operation->owes_message || *status || start_message(connection, operation);
}

void connection_complete_finished(shunt_connection *connection)
{
	struct operation *operation;
	while (connection->awaits_device && (operation = operation_awaiting(connection)) &&
	       connection->link->ops->access_is_done(connection->link, &operation->access)) {
		operation_stop_awaiting(connection, operation);
		connection->device_accesses_done++;
	}
	uint64_t messages_done = connection->needs_flush ? connection->messages_flushed : connection->messages_acked;
	while ((operation = first_operation(&connection->started)) && !list_linked(&operation->in_awaiting) &&
	       operation->message_number <= messages_done)
		operation_complete(connection, operation, 0);
}

static void start_queued(shunt_connection *connection)
{
	for (struct operation *operation;
	     (operation = first_operation(&connection->queued)) && start(connection, operation);) {
		list_remove(&operation->in_connection);
		list_append(&connection->started, &operation->in_connection);
		connection_complete_finished(connection);
	}
}

static bool send_status(shunt_connection *connection, bool holds_ack)
{
	const struct number_record status = { { .type = RECORD_STATUS, .value = connection->credit_owed },
		                              connection->messages_received };
	if (connection->ping_owed &&
	    connection_send(connection, &(struct record_head){ .type = RECORD_PING }, sizeof status.head, NULL, 0))
		connection->ping_owed = false;
	if (!connection->status_owed && (!connection->ack_owed || holds_ack))
		return true;
	if (!connection_send(connection, &status, sizeof status, NULL, 0))
		return false;
	connection->window_used -= connection->credit_owed;
	connection->credit_owed = 0;
	connection->status_owed = connection->ack_owed = false;
	return true;
}

static bool flush(shunt_connection *connection)
{
	struct link *link = connection->link;
	connection->batch.bytes = 0;
	return !link->ops->flush || link->ops->flush(link) != -EAGAIN;
}

/* Flushes, and completes the messages that waited only for that, which may let a fenced operation start. Returns false
 * if the link lacks room. */
static bool flush_and_complete(shunt_connection *connection)
{
	while (flush(connection)) {
		if (!connection->needs_flush || connection->messages_flushed == connection->messages_sent)
			return true;
		connection->messages_flushed = connection->messages_sent;
		connection_complete_finished(connection);
		start_queued(connection);
	}
	return false;
}

static void send_bye(shunt_connection *connection)
{
	const struct record_head bye = { .type = RECORD_BYE };
	if (connection_send(connection, &bye, sizeof bye, NULL, 0)) {
		flush(connection);
		connection_end(connection, 0, "this end disconnected");
	}
}

void connection_pump_holding(shunt_connection *connection, enum hold hold)
{
	if (!connection->link || connection->state == CONNECTION_ENDED)
		return;
	connection_complete_finished(connection);
	connection->busy = true;
	if (connection->reserved && connection->reserved_is_in_link)
		return;
	connection->lacks_room = false;
	bool holds_ack = hold == HOLD_ACK && !connection->status_owed && list_empty(&connection->queued) &&
	                 serve_owes_only_an_ack(connection);
	bool all_sent = send_status(connection, holds_ack) && lease_announce(connection) &&
	                (holds_ack ? list_empty(&connection->replies) : serve_replies(connection));
	bool lacked_room = connection->lacks_room;
	start_queued(connection);
	if ((hold != HOLD_FLUSH && !flush_and_complete(connection)) || lacked_room)
		connection->lacks_room = true;
	connection->busy = !all_sent || connection->lacks_room || !list_empty(&connection->queued) ||
	                   hold == HOLD_FLUSH || connection->ack_owed;
	if (unlikely(connection->abandoned) && !connection->busy && list_empty(&connection->started) &&
	    connection->state == CONNECTION_OPEN)
		send_bye(connection);
}

void connection_pump(shunt_connection *connection)
{
	connection_pump_holding(connection, HOLD_NOTHING);
}
