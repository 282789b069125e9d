/* shunt_put, shunt_get and the atomics: the initiator's side of one-sided access. serving.c is the target's side. */
#include "core/endpoint/posting.h"

_Static_assert((int)SHUNT_WAY_DEVICE == WAY_DEVICE && (int)SHUNT_ATOMIC == RIGHT_ATOMIC, "the public names match");

/* Validates the program's request, and fills in the local side of `access`. */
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
	if (unlikely(!local || local->endpoint != connection->endpoint || local->invalidated))
		return -EINVAL;
	if (unlikely(request->local_offset > local->memory.size ||
	             request->size > local->memory.size - request->local_offset))
		return -EINVAL;
	access->local = local->memory.base + request->local_offset;
	access->size = request->size;
	return 0;
}

/* Does a direct access within the call. Returns false if the slow path must do it, which will meet any error again. */
static inline bool access_at_once(shunt_connection *connection, const struct shunt_access *request,
                                  struct access *access)
{
	struct remote *remote = remote_find(connection, &request->remote);
	struct event *event;
	if (unlikely(!remote || remote->grant.way >= WAY_SERVED || request->message || access->size == 0 ||
	             !nothing_is_pending(connection) || connection->results_to_drop > 0 ||
	             !prepare_event(connection, request->flags, &event)))
		return false;
	bool done = access_directly(connection, remote, access) == 0;
	if (event && done) {
		event->public.way = (enum shunt_way)remote->grant.way;
		event->public.value = access->before;
		report_done(event, request->context, access->size);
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

/* Queues the access as an operation, and releases the endpoint's lock. */
static int submit_access(shunt_connection *connection, const struct shunt_access *request, const struct access *access,
                         uint64_t *before)
{
	/* An RDMA device ends the connection if a revoked grant is used, so first receive any revocation that has
	 * arrived. */
	if (connection->link->ops->access_is_done)
		connection_progress(connection, INT_MAX);
	if (connection->state == CONNECTION_OPEN)
		return operation_submit(connection, operation_for(connection, request, access), request->context,
		                        request->flags, before);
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
	if (!error && unlikely(!access_at_once(connection, request, &access)))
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
