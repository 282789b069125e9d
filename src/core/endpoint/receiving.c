/* Acting on the peer's records. Each is copied before it is checked, since the peer may still be writing to it. */
#include "core/endpoint/operation.h"
#include "paths/fast_path.h"

enum { ERRNO_MAX = 4095 };

union fixed_part {
	struct record_head head;
	struct number_record number;
	struct access_record access;
	struct leased_record leased;
	struct handle_record handle;
	struct grant_record grant;
};

void connection_return_credit(shunt_connection *connection, size_t size)
{
	connection->credit_owed += message_cost(size);
	if (unlikely(connection->credit_owed >= CREDIT_BATCH))
		connection->status_owed = connection->busy = connection->needs_pump = true;
}

static inline bool take_message(shunt_connection *connection, uint8_t flags, const char *bytes, size_t size)
{
	if (unlikely(size > SHUNT_MESSAGE_MAX || message_cost(size) > WINDOW - connection->window_used))
		return false;
	connection->window_used += message_cost(size);
	if (unlikely(connection->abandoned || ((flags & MESSAGE_IF_PUT_SUCCEEDED) && connection->put.status))) {
		connection_return_credit(connection, size);
	} else {
		struct event *event = event_with_data(connection, SHUNT_EVENT_MESSAGE, bytes, size);
		if (unlikely(!event)) {
			connection->pending_end = -ENOMEM;
			return true;
		}
		event_enqueue(event);
	}
	connection->messages_received++;
	stats_slot_count(&connection->stats_slot, FLOW_RECEIVED, size);
	if (connection->needs_acks)
		connection->ack_owed = connection->busy = true;
	return true;
}

static bool take_status(shunt_connection *connection, const struct number_record *status)
{
	if (status->head.value > WINDOW - connection->credit || status->number > connection->messages_sent ||
	    status->number < connection->messages_acked)
		return false;
	connection->credit += status->head.value;
	connection->messages_acked = status->number;
	return true;
}

static bool take_get_data(shunt_connection *connection, const char *bytes, size_t size)
{
	struct operation *operation = operation_awaiting(connection);
	if (connection->results_to_drop > 0)
		return true;
	if (!operation || connection->awaits_device || operation->access.kind != ACCESS_GET ||
	    size > operation->access.size - operation->moved)
		return false;
	memcpy(operation->access.local + operation->moved, bytes, size);
	operation->moved += size;
	return true;
}

/* Changes nothing if it returns false. */
static inline bool take_result(shunt_connection *connection, const struct number_record *result, const char *bytes,
                               size_t size)
{
	struct operation *operation = operation_awaiting(connection);
	if (connection->results_to_drop > 0) {
		connection->results_to_drop--;
		return true;
	}
	if (!operation || connection->awaits_device || operation->owes_access || result->head.value > ERRNO_MAX ||
	    (result->head.value == 0 && operation->access.kind == ACCESS_GET &&
	     operation->moved + size != operation->access.size) ||
	    (size > 0 && !take_get_data(connection, bytes, size)))
		return false;
	event_of(operation)->public.status = -(int)result->head.value;
	operation->access.before = result->number;
	operation_stop_awaiting(connection, operation);
	return true;
}

static bool take_grant(shunt_connection *connection, const struct grant_record *record)
{
	if (!connection->looking_up || record->head.value > ERRNO_MAX)
		return false;
	connection->looking_up = false;
	connection->undrained = true; /* attaching may consume a doorbell that was rung for a later record */
	bool learnt = record->head.value == 0 && remote_learn(connection, &connection->looked_up, &record->grant);
	struct operation *operation = first_operation(&connection->queued);
	if (!learnt && operation && operation->owes_access && !operation->began &&
	    handles_match(&operation->handle, &connection->looked_up)) {
		event_of(operation)->public.status = -(int)record->head.value;
		operation->must_be_served = true;
	}
	return true;
}

static bool take_request(shunt_connection *connection, uint32_t flags, const char *bytes, size_t size)
{
	if (size > SHUNT_PAYLOAD_MAX || (flags & ~(uint32_t)(SHUNT_UNORDERED | SHUNT_UNRELIABLE)))
		return false;
	struct event *event = event_with_data(connection, SHUNT_EVENT_REQUEST, bytes, size);
	if (!event) {
		connection->pending_end = -ENOMEM;
		return true;
	}
	event->public.value = connection->flags = flags;
	connection_leave_half_open(connection, true);
	connection->state = CONNECTION_REQUESTED;
	connection->deadline = NEVER;
	connection->abandoned = false;
	connection->references++;
	event_enqueue(event);
	return true;
}

static bool take_while_setting_up(shunt_connection *connection, const struct record_head *head, const char *bytes,
                                  size_t size)
{
	if (connection->state == CONNECTION_HALF_OPEN && head->type == RECORD_REQUEST)
		return take_request(connection, head->value, bytes, size);
	if (connection->state != CONNECTION_ASKING || (head->type != RECORD_ACCEPT && head->type != RECORD_REJECT))
		return false;
	if (head->type == RECORD_ACCEPT)
		connection_report_open(connection, 0);
	else
		connection->pending_end = -ECONNREFUSED;
	return true;
}

static bool take_while_open(shunt_connection *connection, const union fixed_part *fixed, const char *bytes, size_t size)
{
	switch (fixed->head.type) {
	case RECORD_BYE:
		connection->pending_end = 1;
		return true;
	case RECORD_PING:
		return connection->status_owed = true;
	case RECORD_STATUS:
		return take_status(connection, &fixed->number);
	case RECORD_ACCESS:
		connection->lease.served += !thread_is_service;
		return serve_access(connection, &fixed->access, bytes, size);
	case RECORD_LEASED_ACCESS:
		connection->lease.served += !thread_is_service;
		return serve_leased_access(connection, &fixed->leased, bytes, size);
	case RECORD_PUT_DATA:
		return serve_put_data(connection, bytes, size);
	case RECORD_LOOKUP:
		return serve_lookup(connection, &fixed->handle.handle);
	case RECORD_GET_DATA:
		return take_get_data(connection, bytes, size);
	case RECORD_RESULT:
		return take_result(connection, &fixed->number, bytes, size);
	case RECORD_GRANT:
		return take_grant(connection, &fixed->grant);
	case RECORD_REVOKE:
		return serve_release(connection, &fixed->handle.handle);
	case RECORD_RELEASE:
		region_released(connection, &fixed->handle.handle);
		return true;
	case RECORD_LEASE:
		return lease_take_record(connection, fixed->head.value);
	default:
		return false;
	}
}

static size_t fixed_size(uint8_t type)
{
	static const uint8_t sizes[RECORD_TYPES] = {
		[RECORD_STATUS] = sizeof(struct number_record),  [RECORD_RESULT] = sizeof(struct number_record),
		[RECORD_LOOKUP] = sizeof(struct handle_record),  [RECORD_REVOKE] = sizeof(struct handle_record),
		[RECORD_ACCESS] = sizeof(struct access_record),  [RECORD_GRANT] = sizeof(struct grant_record),
		[RECORD_RELEASE] = sizeof(struct handle_record), [RECORD_LEASED_ACCESS] = sizeof(struct leased_record),
	};
	return type < RECORD_TYPES && sizes[type] ? sizes[type] : sizeof(struct record_head);
}

static OUT_OF_LINE bool take_other(shunt_connection *connection, struct record_head head, const char *record,
                                   size_t size)
{
	union fixed_part fixed;
	size_t used = fixed_size(head.type);
	if (connection->pending_end)
		return true;
	if (size < used)
		return false;
	memcpy(&fixed, record, used);
	keep_private(&fixed);
	fixed.head = head;
	connection->needs_pump = true;
	if (connection->state == CONNECTION_OPEN)
		return take_while_open(connection, &fixed, record + used, size - used);
	return take_while_setting_up(connection, &head, record + used, size - used);
}

bool connection_take_record(void *owner, const void *record, size_t size)
{
	shunt_connection *connection = owner;
	struct record_head head;
	if (unlikely(size < sizeof head))
		return false;
	memcpy(&head, record, sizeof head);
	keep_private(&head);
	if (likely(head.type == RECORD_MESSAGE && connection->state == CONNECTION_OPEN && !connection->pending_end))
		return take_message(connection, head.flags, (const char *)record + sizeof head, size - sizeof head);
	return take_other(connection, head, record, size);
}

/* Copies the record's fixed part, if it is of that type and long enough. */
static ALWAYS_INLINE bool copy_if(uint8_t type, union fixed_part *fixed, const char *record, size_t size)
{
	if (size < fixed_size(type))
		return false;
	memcpy(fixed, record, fixed_size(type));
	keep_private(fixed);
	return fixed->head.type == type;
}

/* A record that breaks the protocol is left for the slow path, which ends the connection. */
ALWAYS_INLINE bool connection_take_fast(shunt_connection *connection)
{
	union fixed_part fixed;
	const char *record;
	const size_t size = link_peek_fast(connection->link, &record);
	if (copy_if(RECORD_RESULT, &fixed, record, size)) {
		if (!take_result(connection, &fixed.number, record + sizeof fixed.number, size - sizeof fixed.number))
			return false;
		connection_complete_finished(connection);
	} else if (copy_if(RECORD_LEASED_ACCESS, &fixed, record, size) &&
	           serve_at_once(connection, &fixed.leased, record + sizeof fixed.leased, size - sizeof fixed.leased)) {
		connection->lease.served += !thread_is_service;
	} else {
		return false;
	}
	link_skip_fast(connection->link, size);
	connection->active = connection->heard = true;
	return true;
}

static void end_for(shunt_connection *connection, int result)
{
	const char *why = connection->link->status->why;
	if (connection->pending_end > 0)
		connection_end(connection, 0, "the peer disconnected");
	else if (connection->pending_end)
		connection_end(connection, connection->pending_end,
		               connection->pending_end == -ENOMEM ? "this end ran out of memory"
		                                                  : "the peer rejected it");
	else
		connection_end(connection, result == -EPIPE ? -ECONNRESET : result,
		               why ? why : "the peer exited, was killed or gave up");
}

bool connection_progress(shunt_connection *connection, int limit)
{
	if (unlikely(connection->busy))
		connection_pump(connection);
	if (unlikely(connection->state == CONNECTION_ENDED))
		return false;
	int result = connection->link->ops->deliver(connection->link, limit);
	if (connection->link->path == PATH_TCP && !thread_is_service)
		progress_count_socket_poll(connection, result != 0);
	if (likely(result == 0))
		return false;
	connection->active = connection->heard = true;
	/* If only an ack is owed, it waits for the program's reply or its next poll, so that it shares a packet or
	 * covers many messages. */
	if (unlikely(connection->needs_pump || (connection->awaits_device && connection->awaited_count > 0)) ||
	    (limit > 1 && connection->ack_owed)) {
		connection->needs_pump = false;
		connection_pump_holding(connection,
		                        limit == 1 && connection->link->path == PATH_TCP ? HOLD_ACK : HOLD_NOTHING);
	}
	if (unlikely(result < 0 || connection->pending_end) && connection->state != CONNECTION_ENDED)
		end_for(connection, result);
	return true;
}
