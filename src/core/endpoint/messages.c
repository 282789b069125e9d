/* shunt_send and shunt_sendv: messages that are copied from the program's buffer, by the fast path where possible. */
#include "core/endpoint/posting.h"
#include "paths/fast_path.h"

static inline bool completes_when_committed(const shunt_connection *connection)
{
	return !connection->link->ops->flush;
}

static ALWAYS_INLINE int send_message(shunt_connection *connection, struct iov_cursor *from, void *context,
                                      unsigned flags)
{
	size_t size = from->left;
	int error = unlikely(size > SHUNT_MESSAGE_MAX) ? -EMSGSIZE : enter_to_post(connection, flags);
	if (unlikely(error))
		return error;
	struct event *event;
	if (likely(completes_when_committed(connection) && nothing_is_pending(connection) &&
	           prepare_event(connection, flags, &event))) {
		char *room = message_begin(connection, size, 0);
		if (likely(room)) {
			iov_gather(from, room, size);
			message_end(connection, size);
			if (event)
				report_done(event, context, size);
			expect_answer(connection);
			endpoint_leave(connection->endpoint);
			return 0;
		}
		if (event)
			event_free(event);
	}
	struct operation *operation = operation_new(connection, size);
	if (operation) {
		iov_gather(from, operation->message, size);
		operation->owes_message = true;
	}
	return operation_submit(connection, operation, context, flags, NULL);
}

static OUT_OF_LINE int send_buffer(shunt_connection *connection, const void *data, size_t size, void *context,
                                   unsigned flags)
{
	struct iov_cursor from = iov_of_buffer(data, size);
	return unlikely(!data && size) ? -EINVAL : send_message(connection, &from, context, flags);
}

static inline bool become_fast_target(shunt_endpoint *endpoint, shunt_connection *connection)
{
	if (!connection_allows_fast_path(connection) || !nothing_is_pending(connection) ||
	    connection->pending >= endpoint->option[SHUNT_PENDING_MAX])
		return false;
	endpoint->fast_target = connection;
	return true;
}

/* The fast path of send_message, in straight-line code. */
static ALWAYS_INLINE enum written send_fast(shunt_connection *connection, const void *data, size_t size,
                                            enum fast_case which)
{
	enum written written = likely(connection->credit >= message_cost(size))
	                               ? link_send_fast(connection->link, PLAIN_MESSAGE, data, size, which)
	                               : NOT_WRITTEN;
	if (likely(written != NOT_WRITTEN)) {
		connection->credit -= message_cost(size);
		connection->messages_sent++;
		stats_slot_count_open(&connection->stats_slot, FLOW_SENT, size);
	}
	return written;
}

/* Does the link's deferred work, and releases the endpoint's lock. */
static OUT_OF_LINE int leave_with_deferred_work(shunt_connection *connection, size_t size)
{
	link_do_deferred_work(connection->link, size);
	endpoint_leave_fast(connection->endpoint);
	return 0;
}

static OUT_OF_LINE int send_any(shunt_connection *connection, const void *data, size_t size, void *context,
                                unsigned flags)
{
	if (unlikely(!connection || !data || size > SHUNT_MESSAGE_MAX || flags > SHUNT_QUIET ||
	             !endpoint_enter_fast(connection->endpoint)))
		return send_buffer(connection, data, size, context, flags);
	shunt_endpoint *endpoint = connection->endpoint;
	enum written written = become_fast_target(endpoint, connection) && (flags || endpoint->spare_count > 0)
	                               ? send_fast(connection, data, size, FAST_ANY)
	                               : NOT_WRITTEN;
	if (written != NOT_WRITTEN && !flags) {
		report_done(event_new(connection, SHUNT_EVENT_DONE, 0), context, size);
		endpoint->fast_source = endpoint->fast_target = NULL;
	}
	if (unlikely(written == WRITTEN_WITH_DEFERRED_WORK))
		return leave_with_deferred_work(connection, size);
	endpoint_leave_fast(endpoint);
	return likely(written == WRITTEN) ? 0 : send_buffer(connection, data, size, context, flags);
}

int shunt_send(shunt_connection *connection, const void *data, size_t size, void *context, unsigned flags)
{
	if (unlikely(!connection || !data || flags != SHUNT_QUIET))
		return send_any(connection, data, size, context, flags);
	shunt_endpoint *endpoint = connection->endpoint;
	if (likely(endpoint_enter_fast(endpoint))) {
		enum written written = likely(endpoint->fast_target == connection)
		                               ? send_fast(connection, data, size, FAST_SMALL)
		                               : NOT_WRITTEN;
		if (unlikely(written == WRITTEN_WITH_DEFERRED_WORK))
			return leave_with_deferred_work(connection, size);
		endpoint_leave_fast(endpoint);
		if (likely(written == WRITTEN))
			return 0;
	}
	return send_any(connection, data, size, context, SHUNT_QUIET);
}

int shunt_sendv(shunt_connection *connection, const struct iovec *pieces, size_t count, void *context, unsigned flags)
{
	struct iov_cursor from;
	if (pieces ? iov_lacks_buffer(pieces, count) : count > 0)
		return -EINVAL;
	return iov_of_vector(&from, pieces, count) ? send_message(connection, &from, context, flags) : -EMSGSIZE;
}
