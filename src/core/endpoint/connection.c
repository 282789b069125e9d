/* A connection's life: dialing or arriving, request and answer, and its end. */
#include <stdlib.h>

#include "base/log.h"
#include "base/own_fd.h"
#include "core/endpoint/operation.h"

/* The most requests that may wait for the program's answer. More are refused. */
enum { UNANSWERED_MAX = 4096 };

static shunt_connection *connection_new(shunt_endpoint *endpoint, enum connection_state state, uint64_t deadline)
{
	shunt_connection *connection = malloc(sizeof *connection);
	if (!connection)
		return NULL;
	*connection = (shunt_connection){
		.endpoint = endpoint,
		.state = state,
		.references = 1,
		.credit = WINDOW,
		.fd = -1,
		.abandoned = true,
		.connected.endpoint = endpoint,
		.closed.endpoint = endpoint,
		.timer.expired = deadlines_expired,
		.timer_deadline = NEVER,
		.deadline = deadline,
		.timeout = endpoint->option[SHUNT_TIMEOUT_US] * MICROSECOND,
		.path = "",
	};
	struct list *lists[] = { &connection->queued,      &connection->started, &connection->awaiting,
		                 &connection->replies,     &connection->grants,  &connection->in_hot,
		                 &connection->in_half_open };
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		list_init(lists[i]);
	list_append(&endpoint->connections, &connection->in_endpoint);
	deadlines_set_keepalive(connection, endpoint->option[SHUNT_KEEPALIVE_US]);
	deadlines_schedule(connection, deadline);
	return connection;
}

void connection_free(shunt_connection *connection)
{
	list_remove(&connection->in_endpoint);
	free(connection);
}

static void raise_own_event(shunt_connection *connection, struct event *event, enum shunt_event_type type, int status)
{
	if (connection->abandoned)
		return;
	event_fill(event, connection, type);
	event->public.status = status;
	event_enqueue(event);
}

void connection_report_open(shunt_connection *connection, int status)
{
	if (status == 0) {
		connection->state = CONNECTION_OPEN;
		connection->has_fast_path = connection->link->has_fast_path && !connection->abandoned;
		connection->needs_acks = connection->link->ops->flush && !(connection->flags & SHUNT_UNRELIABLE);
		connection->needs_flush = connection->link->path == PATH_TCP && !connection->needs_acks;
		connection->deadline = NEVER;
		deadlines_set_keepalive(connection, connection->keepalive / MICROSECOND);
	}
	raise_own_event(connection, &connection->connected, SHUNT_EVENT_CONNECTED, status);
}

static void mark_answered(shunt_connection *connection)
{
	connection->endpoint->unanswered -= connection->unanswered;
	connection->unanswered = false;
}

void connection_leave_half_open(shunt_connection *connection, bool succeeded)
{
	struct acceptor *acceptor = &connection->endpoint->acceptor;
	list_remove(&connection->in_half_open);
	acceptor->unfinished--;
	if (succeeded)
		half_open_record_success(&acceptor->half_open_limit);
}

void connection_end(shunt_connection *connection, int error, const char *why)
{
	enum connection_state before = connection->state;
	if (before == CONNECTION_ENDED)
		return;
	if (connection->link &&
	    /* Stop the device first: completing the operations below gives their memory back to the program. */
	    connection_has_device_at_work(connection)) {
		link_fail(connection->link, -ECONNABORTED, why);
		connection->link->ops->shutdown(connection->link);
	}
	if (connection->link && connection->link->ops->peer_final_value)
		connection->peer_final_value = connection->link->ops->peer_final_value(connection->link);
	if (connection->link)
		progress_remove(connection);
	if (before == CONNECTION_HALF_OPEN)
		connection_leave_half_open(connection, false);
	connection->state = CONNECTION_ENDED;
	connection->error = error ? error : -ECONNRESET;
	connection->busy = connection->lacks_room = connection->undrained = connection->has_fast_path = false;
	connection->failure = why;
	list_append_all(&connection->started, &connection->queued);
	for (struct operation *operation; (operation = first_operation(&connection->started));)
		operation_complete(connection, operation, connection->error);
	serve_drop_replies(connection);
	if (before == CONNECTION_OPEN)
		raise_own_event(connection, &connection->closed, SHUNT_EVENT_CLOSED, error);
	else if (before == CONNECTION_DIALING || before == CONNECTION_ASKING)
		connection_report_open(connection, connection->error);
	else if (before == CONNECTION_HALF_OPEN)
		mark_answered(connection);
	deadlines_schedule(connection, 0);
}

bool connection_close_link(shunt_connection *connection, bool by_force)
{
	if (connection->link_closed)
		return true;
	if (connection->reserved || connection->loans > 0 || !regions_revoke_from(connection, by_force))
		return false;
	service_timer_stop(&connection->timer);
	if (connection->dial)
		dial_cancel(connection->dial);
	own_fd_close(&connection->fd);
	if (connection->request)
		event_free(connection->request);
	if (connection->link) {
		int fd = connection->link->fd;
		remotes_forget_all(connection);
		own_fd_release(&fd);
		connection->link->ops->close(connection->link, false);
	}
	stats_slot_close(&connection->stats_slot);
	connection->link = NULL;
	connection->link_closed = true;
	connection_unreference(connection);
	return true;
}

static void link_changed(void *owner)
{
	(void)owner; /* whatever ends a link of records also signals its wait source */
}

/* Opens the link that the handshake agreed on. If the link keeps *tcp_fd, sets that to -1. */
static int open_link(shunt_connection *connection, struct handshake *handshake, int *tcp_fd)
{
	const struct link callbacks = { .changed = link_changed,
		                        .on_record = connection_take_record,
		                        .owner = connection };
	socklen_t size = sizeof connection->peer_address;
	sys(SYS_getpeername, handshake->fd, &connection->peer_address, &size);
	struct stats_description description;
	stats_describe(&description, connection->endpoint->consumer ? FACE_VERBS : FACE_ENDPOINT, STATS_TCP,
	               handshake->fd, "");
	int error = handshake_open_link(handshake, &callbacks, &connection->link);
	if (error)
		return error;
	if (connection->link->fd == *tcp_fd)
		*tcp_fd = -1;
	connection->link->fails_quietly = connection->endpoint->consumer != NULL;
	choice_explain(&handshake->agreement.choice, handshake->agreement.side, connection->reason);
	connection->path = path_name(connection->link->path);
	stats_slot_open(&connection->stats_slot, &description);
	stats_slot_set_path(&connection->stats_slot, (enum stats_path)connection->link->path, connection->reason);
	return progress_add(connection);
}

bool connection_arrived(struct acceptor *acceptor, struct arrival *arrival)
{
	shunt_endpoint *endpoint = container_of(acceptor, shunt_endpoint, acceptor);
	struct segment_shape shape = agreement_shape(&arrival->agreement);
	struct handshake handshake = {
		.agreement = arrival->agreement, .fd = arrival->fd, .unix_fd = arrival->unix_fd, .rdma = arrival->rdma
	};
	arrival->rdma = NULL;
	shunt_connection *connection = NULL;
	endpoint_enter_unbiased(endpoint);
	if (endpoint->unanswered < UNANSWERED_MAX &&
	    (arrival->memory_fd < 0 || segment_map_agreed(arrival->memory_fd, &shape, &handshake.segment) == 0))
		connection = connection_new(endpoint, CONNECTION_HALF_OPEN, deadline_after(HANDSHAKE_SECONDS * SECOND));
	if (connection) {
		connection->unanswered = true;
		endpoint->unanswered++;
		list_append(&endpoint->half_open, &connection->in_half_open);
		acceptor->unfinished++;
		arrival->unix_fd = -1;
		int error = open_link(connection, &handshake, &arrival->fd);
		if (error)
			connection_end(connection, error, "this end ran out of memory or descriptors");
		else
			progress_hand_over(connection);
	}
	endpoint_leave_as_service(endpoint);
	handshake_discard(&handshake);
	return connection != NULL;
}

bool connection_drop_half_open(struct acceptor *acceptor, uint64_t before)
{
	shunt_endpoint *endpoint = container_of(acceptor, shunt_endpoint, acceptor);
	endpoint_enter_unbiased(endpoint);
	shunt_connection *oldest = list_empty(&endpoint->half_open)
	                                   ? NULL
	                                   : container_of(endpoint->half_open.next, shunt_connection, in_half_open);
	uint64_t began = oldest ? oldest->deadline - HANDSHAKE_SECONDS * SECOND : NEVER;
	bool is_overdue = began < before && half_open_is_overdue(&acceptor->half_open_limit, began);
	if (is_overdue) {
		connection_progress(oldest, INT_MAX); /* the request may have arrived while this thread was late */
		progress_schedule(oldest);
	}
	if (is_overdue && oldest->state == CONNECTION_HALF_OPEN) {
		half_open_record_drop(&acceptor->half_open_limit);
		connection_end(oldest, -ETIMEDOUT, "it made no request, and others were waiting");
	}
	endpoint_leave_as_service(endpoint);
	return is_overdue;
}

/* Sends this end's first record. The link is still empty, so there is room. */
static void send_first(shunt_connection *connection, enum record_type type, const void *bytes, size_t size)
{
	const struct record_head head = { .type = (uint8_t)type, .value = connection->flags };
	connection_send(connection, &head, sizeof head, bytes, size);
	connection_pump(connection);
}

static void dialed(void *owner, struct handshake *handshake, int error, const char *reason)
{
	shunt_connection *connection = owner;
	shunt_endpoint *endpoint = connection->endpoint;
	endpoint_enter_unbiased(endpoint);
	connection->dial = NULL;
	if (connection->state == CONNECTION_ENDED) {
		if (handshake)
			handshake_discard(handshake);
	} else if (error) {
		connection_end(connection, explain(connection->reason, error, "%s", reason), connection->reason);
	} else if ((error = open_link(connection, handshake, &connection->fd)) != 0) {
		connection_end(connection, error, "this end ran out of memory or descriptors");
	} else {
		own_fd_close(&connection->fd);
		connection->state = CONNECTION_ASKING;
		send_first(connection, RECORD_REQUEST, connection->request->public.data,
		           connection->request->public.size);
		event_free(connection->request);
		connection->request = NULL;
		progress_hand_over(connection);
	}
	endpoint_leave_as_service(endpoint);
}

/* A network error is always reported as an event, even if it is known at once. */
static void start_dialing(shunt_connection *connection, const struct sockaddr_storage *address, socklen_t size)
{
	const struct terms *terms = &connection->endpoint->acceptor.listener_terms.terms;
	if (connection->endpoint->option[SHUNT_TYPE_OF_SERVICE])
		socket_set_type_of_service(connection->fd, (int)connection->endpoint->option[SHUNT_TYPE_OF_SERVICE]);
	int error = dial_start(connection->fd, (const struct sockaddr *)address, size, terms, dialed, connection,
	                       &connection->dial, connection->reason);
	if (error)
		connection_end(connection, error, connection->reason);
}

static int connect_locked(shunt_connection *connection, int family, const void *payload, size_t size)
{
	connection->request = event_with_data(connection, SHUNT_EVENT_REQUEST, payload, size);
	connection->fd = own_fd_private(sys(SYS_socket, family, SOCK_STREAM | SOCK_CLOEXEC));
	int error = !connection->request ? -ENOMEM : connection->fd < 0 ? connection->fd : 0;
	if (error)
		connection_end(connection, error, NULL);
	return error;
}

int shunt_connect(shunt_endpoint *endpoint, const char *uri, const void *payload, size_t size, unsigned flags,
                  int timeout_ms, void *context, shunt_connection **out)
{
	struct sockaddr_storage address;
	socklen_t address_size;
	if (!endpoint || !uri || !out || (!payload && size) ||
	    (flags & ~(unsigned)(SHUNT_UNORDERED | SHUNT_UNRELIABLE)))
		return -EINVAL;
	int error = size > SHUNT_PAYLOAD_MAX ? -EMSGSIZE : uri_parse(uri, false, &address, &address_size);
	if (error)
		return error;
	control_lock();
	if ((error = endpoint_enter_unbiased(endpoint)) == 0) {
		shunt_connection *connection = connection_new(endpoint, CONNECTION_DIALING,
		                                              deadline_after(duration_of_milliseconds(timeout_ms)));
		if ((error = connection ? connect_locked(connection, address.ss_family, payload, size) : -ENOMEM) ==
		    0) {
			connection->flags = flags;
			connection->context = context;
			connection->abandoned = false;
			connection->references++;
			*out = connection;
			start_dialing(connection, &address, address_size);
		}
		endpoint_leave(endpoint);
	}
	control_unlock();
	return error;
}

/* Takes the lock if the connection awaits an answer. */
static int enter_to_answer(shunt_connection *connection)
{
	int error = connection ? endpoint_enter_unbiased(connection->endpoint) : -EINVAL;
	if (error)
		return error;
	if (!connection->unanswered) {
		endpoint_leave(connection->endpoint);
		return -EINVAL;
	}
	return 0;
}

int shunt_accept(shunt_connection *connection, void *context)
{
	int error = enter_to_answer(connection);
	if (error)
		return error;
	mark_answered(connection);
	connection->context = context;
	connection_report_open(connection, connection->state == CONNECTION_ENDED ? connection->error : 0);
	if (connection->state == CONNECTION_OPEN) {
		send_first(connection, RECORD_ACCEPT, NULL, 0);
		progress_schedule(connection);
	}
	endpoint_leave(connection->endpoint);
	return 0;
}

void connection_abandon(shunt_connection *connection)
{
	if (connection->abandoned)
		return;
	connection->abandoned = true;
	connection->has_fast_path = false;
	mark_answered(connection);
	connection_cancel_reservation(connection);
	events_drop_for(connection);
	if (connection->state == CONNECTION_REQUESTED)
		send_first(connection, RECORD_REJECT, NULL, 0);
	if (connection->state == CONNECTION_OPEN) {
		connection->busy = true;
		deadlines_schedule(connection, connection->deadline = deadline_after(LINGER));
		progress_hand_over(connection);
	} else {
		connection_end(connection, -ECANCELED, "this end disconnected");
	}
	connection_unreference(connection);
}

void shunt_disconnect(shunt_connection *connection)
{
	shunt_endpoint *endpoint = connection ? connection->endpoint : NULL;
	if (!endpoint || endpoint_enter_unbiased(endpoint) != 0)
		return;
	connection_abandon(connection);
	endpoint_leave(endpoint);
}

int shunt_reject(shunt_connection *connection)
{
	int error = enter_to_answer(connection);
	if (error)
		return error;
	shunt_endpoint *endpoint = connection->endpoint;
	connection_abandon(connection);
	endpoint_leave(endpoint);
	return 0;
}

const char *shunt_path(const shunt_connection *connection)
{
	return connection->path;
}

const char *shunt_reason(const shunt_connection *connection)
{
	const char *failure = connection->failure;
	/* `reason` is written once, before `failure` or `path` is set, so reading it needs no lock. */
	return failure ? failure : *connection->path ? connection->reason : "";
}
