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

/* Whether a polling target would serve the access sooner than the kernel copies it. The program must be going to poll
 * for the result. */
static inline bool suits_lease(const struct remote *remote, const struct shunt_access *request,
                               const struct access *access)
{
	return remote && remote->grant.way == WAY_KERNEL && access->size - 1 < LEASED_ACCESS_MAX &&
	       !access_is_atomic(access->kind) && (request->flags & (SHUNT_QUIET | SHUNT_WAIT)) != SHUNT_QUIET;
}

/* Does a direct access within the call. Returns false if the slow path must do it, which will meet any error again. */
static inline bool access_at_once(shunt_connection *connection, const struct shunt_access *request,
                                  struct access *access)
{
	struct remote *remote = remote_find(connection, &request->remote);
	struct event *event;
	if (suits_lease(remote, request, access)) {
		if (connection->lease.is_held)
			return false;
		if (!connection->reserved)
			lease_count_kernel_access(connection);
	}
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

/* The record goes before its operation is made, so that the target works meanwhile. A spare event ensures that making
 * it cannot fail. */
static bool send_under_lease(shunt_connection *connection, const struct shunt_access *request,
                             const struct access *access)
{
	const struct leased_record record = {
		{ .type = RECORD_LEASED_ACCESS, .flags = (uint8_t)access->kind, .value = (uint32_t)access->size },
		request->remote,
		access->offset,
	};
	return list_empty(&connection->queued) && !connection->reserved && !connection->ordering_error &&
	       !(request->flags & SHUNT_FENCE) && !request->message && connection->endpoint->spare_count > 0 &&
	       connection->awaited_count + connection->results_to_drop < ACCESSES_AWAITED_MAX &&
	       connection_send(connection, &record, sizeof record, access->local,
	                       access->kind == ACCESS_PUT ? access->size : 0);
}

/* An access that cannot go at once is queued, and served as any other is. */
static struct operation *leased_operation_for(shunt_connection *connection, const struct shunt_access *request,
                                              const struct access *access)
{
	const bool is_sent = send_under_lease(connection, request, access);
	struct operation *operation = operation_for(connection, request, access);
	if (!operation)
		return NULL;
	connection->lease.used++;
	operation->must_be_served = true;
	operation->owes_access = !is_sent;
	if (is_sent)
		operation_await_target(connection, operation, access->kind == ACCESS_PUT ? access->size : 0);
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
	const bool is_leased =
		connection->lease.is_held && suits_lease(remote_find(connection, &request->remote), request, access);
	if (connection->state == CONNECTION_OPEN)
		return operation_submit(connection,
		                        is_leased ? leased_operation_for(connection, request, access)
		                                  : operation_for(connection, request, access),
		                        request->context, request->flags, before);
	int error = connection->error;
	endpoint_leave(connection->endpoint);
	return error;
}

static ALWAYS_INLINE int post_access(shunt_connection *connection, const struct shunt_access *request,
                                     struct access access, uint64_t *before)
{
	claims_count_call();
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
