/* cci_get_event and cci_return_event: translating the core's events to CCI's. */
#include "faces/cci/event.h"

#include "base/inlining.h"
#include "faces/cci/connection.h"
#include "faces/cci/status.h"

static cci_event_recv_t received(const struct shunt_event *event, struct connection *connection)
{
	return (cci_event_recv_t){ CCI_EVENT_RECV, (uint32_t)event->size, event->data, &connection->visible };
}

static cci_event_send_t completed(struct endpoint *endpoint, const struct shunt_event *event)
{
	return (cci_event_send_t){
		.type = CCI_EVENT_SEND,
		.status = (cci_status_t)operation_status(event->status),
		.connection = &directory_find(&endpoint->directory, event->connection)->visible,
		.context = event->context,
	};
}

static cci_event_connect_request_t requested(const struct shunt_event *event)
{
	cci_conn_attribute_t attribute = event->value & SHUNT_UNRELIABLE  ? CCI_CONN_ATTR_UU
	                                 : event->value & SHUNT_UNORDERED ? CCI_CONN_ATTR_RU
	                                                                  : CCI_CONN_ATTR_RO;
	return (cci_event_connect_request_t){ CCI_EVENT_CONNECT_REQUEST, (uint32_t)event->size, event->data,
		                              attribute };
}

static union cci_event connected(const struct shunt_event *event)
{
	struct connection *connection = connection_in(event);
	cci_connection_t *given = event->status ? NULL : &connection->visible;
	void *context = connection->visible.context;
	if (!given)
		/* The program never sees this connection, so cannot disconnect it. */
		shunt_disconnect(event->connection);
	cci_status_t status = (cci_status_t)(connection->accepted ? operation_status : connect_status)(event->status);
	if (connection->accepted)
		return (union cci_event){ .accept = { CCI_EVENT_ACCEPT, status, context, given } };
	return (union cci_event){ .connect = { CCI_EVENT_CONNECT, status, context, given } };
}

/* Turns the connection's keepalive off, and returns whether it was on. */
static bool stop_keepalive(struct endpoint *endpoint, shunt_connection *connection)
{
	uint64_t interval = 0;
	shunt_get_option(endpoint->core, connection, SHUNT_KEEPALIVE_US, &interval);
	shunt_set_option(endpoint->core, connection, SHUNT_KEEPALIVE_US, 0);
	return interval != 0;
}

/* CCI has no event for a connection's end: a program hears of it only through a keepalive. */
static bool fails_keepalive(struct endpoint *endpoint, const struct shunt_event *event)
{
	return is_reliable(&connection_in(event)->visible) &&
	       (event->type == SHUNT_EVENT_SILENT || stop_keepalive(endpoint, event->connection));
}

/* Returns false for an event that CCI does not show to the program. */
static bool translate(struct endpoint *endpoint, const struct shunt_event *event, struct event *out)
{
	out->request_endpoint = NULL;
	switch (event->type) {
	case SHUNT_EVENT_MESSAGE:
		out->visible.recv = received(event, connection_in(event));
		return true;
	case SHUNT_EVENT_DONE:
		out->visible.send = completed(endpoint, event);
		return true;
	case SHUNT_EVENT_REQUEST:
		out->visible.request = requested(event);
		out->request_endpoint = endpoint;
		return true;
	case SHUNT_EVENT_CONNECTED:
		out->visible = connected(event);
		return true;
	case SHUNT_EVENT_CLOSED:
	case SHUNT_EVENT_SILENT:
		out->visible.keepalive.type = CCI_EVENT_KEEPALIVE_TIMEDOUT;
		out->visible.keepalive.connection = &connection_in(event)->visible;
		return fails_keepalive(endpoint, event);
	}
	return false;
}

/* The slow path of cci_get_event. `error` and `next` are the results of its call to shunt_next. */
static OUT_OF_LINE int get_any_event(struct endpoint *endpoint, int error, struct shunt_event *next,
                                     cci_event_t **event)
{
	for (; !error; error = shunt_next(endpoint->core, &next, 0)) {
		struct event *translated = (void *)next->scratch;
		if (translate(endpoint, next, translated)) {
			*event = &translated->visible;
			return CCI_SUCCESS;
		}
		/* A message may have been lost for lack of memory. Report that even if no keepalive is on. */
		bool ran_out_of_memory = next->type == SHUNT_EVENT_CLOSED && next->status == -ENOMEM &&
		                         is_reliable(&connection_in(next)->visible);
		shunt_release(next);
		if (ran_out_of_memory)
			return CCI_ENOMEM;
	}
	return error == -EAGAIN ? CCI_EAGAIN : call_status(error);
}

/* The common cases, a message or an empty queue, are handled here with no further call. */
int cci_get_event(cci_endpoint_t *endpoint, cci_event_t **event)
{
	struct shunt_event *next = NULL;
	if (!endpoint || !event)
		return CCI_EINVAL;
	*event = NULL;
	int error = shunt_next(endpoint_of(endpoint)->core, &next, 0);
	if (error == -EAGAIN)
		return CCI_EAGAIN;
	if (error || next->type != SHUNT_EVENT_MESSAGE || !connection_is_bound(next->context))
		return get_any_event(endpoint_of(endpoint), error, next, event);
	struct event *translated = (void *)next->scratch;
	translated->request_endpoint = NULL;
	translated->visible.recv = received(next, next->context);
	*event = &translated->visible;
	return CCI_SUCCESS;
}

int cci_return_event(cci_event_t *event)
{
	if (!event || event_of(event)->request_endpoint)
		return CCI_EINVAL;
	shunt_release(core_event(event));
	return CCI_SUCCESS;
}
