/* A connection's one timer: for set-up, operations, keepalive, lingering, and closing its link. */
#include "core/endpoint/operation.h"

#define RETRY (10 * MILLISECOND)

void deadlines_schedule(shunt_connection *connection, uint64_t deadline)
{
	if (deadline < connection->timer_deadline && !connection->link_closed &&
	    service_timer_start(&connection->timer, deadline) == 0)
		connection->timer_deadline = deadline;
}

void deadlines_set_keepalive(shunt_connection *connection, uint64_t microseconds)
{
	connection->keepalive = microseconds * MICROSECOND;
	connection->pinged = false;
	if (connection->keepalive && connection->state == CONNECTION_OPEN) {
		connection->heard_at = clock_now();
		deadlines_schedule(connection, connection->heard_at + connection->keepalive / 4);
	}
}

/* Runs four times in each keepalive period, so that no arrival has to read the clock. Silence is reported after between
 * one period and one and a quarter. */
static void check_keepalive(shunt_connection *connection, uint64_t now)
{
	struct event *event;
	if (connection->heard) {
		connection->heard = connection->pinged = false;
		connection->heard_at = now;
	} else if (!connection->pinged) {
		connection->pinged = connection->ping_owed = true;
	} else if (now - connection->heard_at >= connection->keepalive &&
	           (event = event_new(connection, SHUNT_EVENT_SILENT, 0))) {
		event_enqueue(event);
		connection->keepalive = 0;
		return;
	}
	deadlines_schedule(connection, now + connection->keepalive / 4 + 1);
}

static void time_out(shunt_connection *connection, struct operation *operation, bool is_queued)
{
	if ((operation->owes_access && (operation->began || operation->access.posted > 0)) ||
	    (connection->awaits_device && list_linked(&operation->in_awaiting))) {
		connection_end(connection, -ETIMEDOUT, "an access timed out when half sent, or in a device's hands");
		return;
	}
	bool unsent_message = is_queued && operation->owes_message && !operation->owes_access;
	int status = unsent_message && !list_linked(&operation->in_awaiting) ? -ENOBUFS : -ETIMEDOUT;
	if (is_queued && !(connection->flags & (SHUNT_UNORDERED | SHUNT_UNRELIABLE)) && !connection->ordering_error)
		connection->ordering_error = status;
	/* This is the oldest operation, so the next result to arrive is its own and must be dropped. */
	connection->results_to_drop += list_linked(&operation->in_awaiting);
	operation_complete(connection, operation, status);
}

/* Operations complete in order, so only the oldest can time out. */
static void check_operations(shunt_connection *connection, uint64_t now)
{
	while (connection->state == CONNECTION_OPEN) {
		bool is_queued = list_empty(&connection->started);
		struct operation *oldest = first_operation(is_queued ? &connection->queued : &connection->started);
		if (!oldest)
			return;
		if (oldest->deadline > now) {
			deadlines_schedule(connection, oldest->deadline == NEVER && connection->timeout
			                                       ? now + connection->timeout
			                                       : oldest->deadline);
			return;
		}
		time_out(connection, oldest, is_queued);
		connection_pump(connection);
	}
}

static void check_all(shunt_connection *connection, uint64_t now)
{
	if (connection->link)
		connection_progress(connection, INT_MAX);
	if (connection->deadline > now)
		deadlines_schedule(connection, connection->deadline);
	else if (connection->state == CONNECTION_OPEN)
		connection_end(connection, -ECANCELED, "this end disconnected");
	else
		connection_end(connection, -ETIMEDOUT, "the peer did not answer in time");
	check_operations(connection, now);
	if (connection->state == CONNECTION_OPEN && connection->keepalive && !connection->abandoned)
		check_keepalive(connection, now);
	connection_pump(connection);
	progress_schedule(connection);
}

void deadlines_expired(struct service_timer *timer)
{
	shunt_connection *connection = container_of(timer, shunt_connection, timer);
	shunt_endpoint *endpoint = connection->endpoint;
	endpoint_enter_unbiased(endpoint);
	connection->timer_deadline = NEVER;
	if (connection->state != CONNECTION_ENDED)
		check_all(connection, clock_now());
	else if (!connection_close_link(connection, false) && !connection->reserved)
		deadlines_schedule(connection, deadline_after(RETRY));
	endpoint_leave_as_service(endpoint);
}
