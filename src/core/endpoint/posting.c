/* The calls that post operations. Each first tries to finish on the spot, which needs no record of the operation. */
#include "base/sleep.h"
#include "core/endpoint/operation.h"
#include "paths/short_cuts.h"

_Static_assert((int)SHUNT_WAY_DEVICE == WAY_DEVICE && (int)SHUNT_ATOMIC == RIGHT_ATOMIC, "the public names match");

enum { ROUNDS_PER_CLOCK_READ = 8 };

/* Takes the lock if the connection can take one more operation. */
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

static inline bool nothing_goes_first(const shunt_connection *connection)
{
	return list_empty(&connection->queued) && list_empty(&connection->started) && !connection->loan &&
	       !connection->gap;
}

/* An answer is likely, and the sooner it is polled for the better. */
static inline void expect_answer(shunt_connection *connection)
{
	if (unlikely(!list_linked(&connection->in_hot)) && !endpoint_is_watched(connection->endpoint))
		attention_warm(connection);
}

/* For one that finishes on the spot. False if it needs an event and there is no memory. */
static inline bool prepare_event(shunt_connection *connection, unsigned flags, struct event **event)
{
	*event = NULL;
	return (flags & (SHUNT_QUIET | SHUNT_WAIT)) || (*event = event_new(connection, SHUNT_EVENT_DONE, 0)) != NULL;
}

static inline void report(struct event *event, void *context, size_t size)
{
	event->public.context = context;
	event->public.size = size;
	event->public.connection->pending++;
	event_enqueue(event);
}

static struct operation *operation_new(shunt_connection *connection, size_t message_size)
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
	for (spin_begin(&spin, &endpoint->habit, NEVER, ROUNDS_PER_CLOCK_READ); spin_again(&spin);) {
		endpoint->has_polled = true;
		if (connection_progress(connection, INT_MAX))
			attention_settle(connection);
		if (operation->completed) {
			spin_paid(&spin);
			return;
		}
		endpoint_leave(endpoint);
		endpoint_enter(endpoint);
	}
}

/* Neither a signal nor a cancellation ends it, since the operation could not be called back. */
static int wait_for(shunt_connection *connection, struct operation *operation, uint64_t *before)
{
	shunt_endpoint *endpoint = connection->endpoint;
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (!operation->completed)
		spin_for(connection, operation);
	if (!operation->completed)
		attention_hand_over(connection);
	while (operation->completed != 1) {
		operation->completed = 2;
		endpoint_leave(endpoint);
		sleep_on_word(&operation->completed, 2, NEVER);
		endpoint_enter(endpoint);
	}
	pthread_setcancelstate(cancel_state, NULL);
	int status = event_of(operation)->public.status;
	if (before && status == 0)
		*before = operation->access.before;
	event_free(event_of(operation));
	return status;
}

/* Leaves the endpoint. */
static int submit(shunt_connection *connection, struct operation *operation, void *context, unsigned flags,
                  uint64_t *before)
{
	shunt_endpoint *endpoint = connection->endpoint;
	int result = -ENOMEM;
	if (operation) {
		operation->flags = flags;
		event_of(operation)->public.context = context;
		event_of(operation)->public.size =
			operation->owes_access ? operation->access.size : operation->message_size;
		if (connection->timeout)
			deadlines_note(connection, operation->deadline = deadline_after(connection->timeout));
		connection->pending++;
		connection->queued_bytes += operation->message_size;
		/* One that was written in place is already ahead of any posted during its loan. */
		list_insert_after(operation->began ? &connection->queued : connection->queued.previous,
		                  &operation->in_connection);
		expect_answer(connection);
		connection_pump(connection);
		/* A program that only sends never polls, and its credit is among what has come. This counts as a poll,
		 * or the service thread would come for each batch of credit, and take the lock's bias. */
		if (!list_empty(&connection->queued) && connection->link && connection->link->source.bell_events) {
			endpoint->has_polled = true;
			connection_progress(connection, INT_MAX);
		}
		attention_settle(connection);
		result = flags & SHUNT_WAIT ? wait_for(connection, operation, before) : 0;
	}
	endpoint_leave(endpoint);
	return result;
}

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
	if (likely(completes_when_committed(connection) && nothing_goes_first(connection) &&
	           prepare_event(connection, flags, &event))) {
		char *room = message_begin(connection, size, 0);
		if (likely(room)) {
			iov_gather(from, room, size);
			message_end(connection, size);
			if (event)
				report(event, context, size);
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
	return submit(connection, operation, context, flags, NULL);
}

static OUT_OF_LINE int send_buffer(shunt_connection *connection, const void *data, size_t size, void *context,
                                   unsigned flags)
{
	struct iov_cursor from = iov_of_buffer(data, size);
	return unlikely(!data && size) ? -EINVAL : send_message(connection, &from, context, flags);
}

static inline bool become_quick_target(shunt_endpoint *endpoint, shunt_connection *connection)
{
	if (!connection_is_steady(connection) || !nothing_goes_first(connection) ||
	    connection->pending >= endpoint->option[SHUNT_PENDING_MAX])
		return false;
	endpoint->quick_target = connection;
	return true;
}

/* What send_message does in the steady state, as one straight run of code. */
static ALWAYS_INLINE enum written send_quickly(shunt_connection *connection, const void *data, size_t size,
                                               enum cut cut)
{
	enum written written = likely(connection->credit >= message_cost(size))
	                               ? link_send_quickly(connection->link, PLAIN_MESSAGE, data, size, cut)
	                               : NOT_WRITTEN;
	if (likely(written != NOT_WRITTEN)) {
		connection->credit -= message_cost(size);
		connection->messages_sent++;
		account_count_open(&connection->account, FLOW_SENT, size);
	}
	return written;
}

/* Leaves the endpoint. */
static OUT_OF_LINE int leave_with_chores(shunt_connection *connection, size_t size)
{
	link_do_chores(connection->link, size);
	endpoint_leave_quickly(connection->endpoint);
	return 0;
}

static OUT_OF_LINE int send_any(shunt_connection *connection, const void *data, size_t size, void *context,
                                unsigned flags)
{
	if (unlikely(!connection || !data || size > SHUNT_MESSAGE_MAX || flags > SHUNT_QUIET ||
	             !endpoint_enter_quickly(connection->endpoint)))
		return send_buffer(connection, data, size, context, flags);
	shunt_endpoint *endpoint = connection->endpoint;
	enum written written = become_quick_target(endpoint, connection) && (flags || endpoint->spare_count > 0)
	                               ? send_quickly(connection, data, size, CUT_ANY)
	                               : NOT_WRITTEN;
	if (written != NOT_WRITTEN && !flags) {
		report(event_new(connection, SHUNT_EVENT_DONE, 0), context, size);
		endpoint->quick_source = endpoint->quick_target = NULL;
	}
	if (unlikely(written == WRITTEN_WITH_CHORES))
		return leave_with_chores(connection, size);
	endpoint_leave_quickly(endpoint);
	return likely(written == WRITTEN) ? 0 : send_buffer(connection, data, size, context, flags);
}

int shunt_send(shunt_connection *connection, const void *data, size_t size, void *context, unsigned flags)
{
	if (unlikely(!connection || !data || flags != SHUNT_QUIET))
		return send_any(connection, data, size, context, flags);
	shunt_endpoint *endpoint = connection->endpoint;
	if (likely(endpoint_enter_quickly(endpoint))) {
		enum written written = likely(endpoint->quick_target == connection)
		                               ? send_quickly(connection, data, size, CUT_SMALL)
		                               : NOT_WRITTEN;
		if (unlikely(written == WRITTEN_WITH_CHORES))
			return leave_with_chores(connection, size);
		endpoint_leave_quickly(endpoint);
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

int shunt_fence(shunt_connection *connection, void *context, unsigned flags)
{
	int error = enter_to_post(connection, flags);
	return error ? error : submit(connection, operation_new(connection, 0), context, flags | SHUNT_FENCE, NULL);
}

/* In the link where the message can go at once, and else in the operation that will carry it. */
static int lend(shunt_connection *connection, size_t size)
{
	if (connection->loan)
		return -EBUSY;
	char *room = nothing_goes_first(connection) ? message_begin(connection, size, 0) : NULL;
	struct operation *operation = operation_new(connection, room ? 0 : size);
	if (!operation && room)
		connection->link->ops->commit(connection->link, 0, false);
	if (!operation)
		return -ENOMEM;
	connection->loan_event = event_of(operation);
	connection->loan = room ? room : operation->message;
	connection->loan_is_in_link = room != NULL;
	connection->loan_size = size;
	return 0;
}

int shunt_reserve(shunt_connection *connection, size_t size, void **buffer)
{
	int error = !buffer ? -EINVAL : size > SHUNT_MESSAGE_MAX ? -EMSGSIZE : enter_to_post(connection, 0);
	if (error)
		return error;
	if ((error = lend(connection, size)) == 0)
		*buffer = connection->loan;
	endpoint_leave(connection->endpoint);
	return error;
}

static struct operation *loan_operation(const shunt_connection *connection)
{
	return (struct operation *)(void *)event_bytes(connection->loan_event);
}

void connection_cancel_loan(shunt_connection *connection)
{
	if (!connection->loan)
		return;
	if (connection->loan_is_in_link)
		connection->link->ops->commit(connection->link, 0, false);
	connection->loan = NULL;
	event_free(connection->loan_event);
	if (connection->state == CONNECTION_ENDED)
		deadlines_note(connection, 0); /* its link could not be closed until now */
}

/* Leaves the endpoint. */
static int commit(shunt_connection *connection, size_t size, void *context, unsigned flags)
{
	struct operation *operation = loan_operation(connection);
	operation->owes_message = !connection->loan_is_in_link;
	connection->loan = NULL;
	operation->message_size = size;
	if (connection->loan_is_in_link) {
		message_end(connection, size);
		operation->message_number = connection->needs_acks ? connection->messages_sent : 0;
		operation->began = true;
	}
	return submit(connection, operation, context, flags, NULL);
}

int shunt_commit(shunt_connection *connection, size_t size, void *context, unsigned flags)
{
	int error = connection ? endpoint_enter(connection->endpoint) : -EINVAL;
	if (error)
		return error;
	if (!connection->loan || size > connection->loan_size || (flags & ~(unsigned)OPERATION_FLAGS))
		error = -EINVAL;
	else if (connection->state != CONNECTION_OPEN)
		error = connection->error;
	else
		return commit(connection, size, context, flags);
	connection_cancel_loan(connection);
	connection_pump(connection);
	attention_settle(connection);
	endpoint_leave(connection->endpoint);
	return error;
}

/* Fills in the local side. */
static inline int check_request(const shunt_connection *connection, const struct shunt_access *request,
                                struct access *access)
{
	const shunt_region *local = request->local;
	if (unlikely(connection->flags & SHUNT_UNRELIABLE))
		return -EINVAL;
	if (unlikely(request->message && request->message_size > SHUNT_MESSAGE_MAX))
		return -EMSGSIZE;
	if (access_is_atomic(access->kind))
		return 0;
	if (unlikely(!local || local->endpoint != connection->endpoint || local->voided))
		return -EINVAL;
	if (unlikely(request->local_offset > local->memory.size ||
	             request->size > local->memory.size - request->local_offset))
		return -EINVAL;
	access->local = local->memory.base + request->local_offset;
	access->size = request->size;
	return 0;
}

/* False if it must take the long way, where any error is met again. */
static inline bool access_on_the_spot(shunt_connection *connection, const struct shunt_access *request,
                                      struct access *access)
{
	struct remote *remote = remote_find(connection, &request->remote);
	struct event *event;
	if (unlikely(!remote || remote->grant.way >= WAY_SERVED || request->message || access->size == 0 ||
	             !nothing_goes_first(connection) || connection->results_to_drop > 0 ||
	             !prepare_event(connection, request->flags, &event)))
		return false;
	bool done = access_directly(connection, remote, access) == 0;
	if (event && done) {
		event->public.way = (enum shunt_way)remote->grant.way;
		event->public.value = access->before;
		report(event, request->context, access->size);
	} else if (event) {
		event_free(event);
	}
	return done;
}

static struct operation *operation_for(shunt_connection *connection, const struct shunt_access *request,
                                       const struct access *access)
{
	struct operation *operation = operation_new(connection, request->message ? request->message_size : 0);
	if (!operation)
		return NULL;
	operation->owes_access = true;
	operation->handle = request->remote;
	operation->access = *access;
	if (!access_is_atomic(access->kind)) {
		operation->local = request->local;
		operation->local->local_users++;
		operation->access.local_memory = &operation->local->memory;
	}
	if (request->message) {
		operation->owes_message = true;
		memcpy(operation->message, request->message, request->message_size);
	}
	return operation;
}

/* Leaves the endpoint. */
static int submit_access(shunt_connection *connection, const struct shunt_access *request, const struct access *access,
                         uint64_t *before)
{
	/* A device ends the connection over a grant that is void, so first take in any revocation that has come. */
	if (connection->link->ops->access_is_done)
		connection_progress(connection, INT_MAX);
	if (connection->state == CONNECTION_OPEN)
		return submit(connection, operation_for(connection, request, access), request->context, request->flags,
		              before);
	int error = connection->error;
	endpoint_leave(connection->endpoint);
	return error;
}

static ALWAYS_INLINE int post_access(shunt_connection *connection, const struct shunt_access *request,
                                     struct access access, uint64_t *before)
{
	int error = likely(request) ? enter_to_post(connection, request->flags) : -EINVAL;
	if (unlikely(error))
		return error;
	access.offset = request->remote_offset;
	error = check_request(connection, request, &access);
	if (!error && unlikely(!access_on_the_spot(connection, request, &access)))
		return submit_access(connection, request, &access, before);
	if (!error && before && (request->flags & SHUNT_WAIT))
		*before = access.before;
	endpoint_leave(connection->endpoint);
	return error;
}

int shunt_put(shunt_connection *connection, const struct shunt_access *access)
{
	return post_access(connection, access, (struct access){ .kind = ACCESS_PUT }, NULL);
}

int shunt_get(shunt_connection *connection, const struct shunt_access *access)
{
	return post_access(connection, access, (struct access){ .kind = ACCESS_GET }, NULL);
}

int shunt_add(shunt_connection *connection, const struct shunt_access *access, uint64_t addend, uint64_t *before)
{
	return post_access(connection, access,
	                   (struct access){ .kind = ACCESS_ADD, .size = sizeof addend, .operand = addend }, before);
}

int shunt_compare_swap(shunt_connection *connection, const struct shunt_access *access, uint64_t expected,
                       uint64_t desired, uint64_t *before)
{
	struct access swap = {
		.kind = ACCESS_COMPARE_SWAP, .size = sizeof desired, .operand = desired, .expected = expected
	};
	return post_access(connection, access, swap, before);
}
