/* A send, access or fence that could not complete within its call; posting.c makes it and sending.c advances it, under
 * the endpoint's lock. An operation lives in the bytes of its own DONE event, so completing it never fails. It is in
 * its connection's `queued` list until all of it has been sent, then in `started` until the peer has answered. */
#pragma once

#include "core/endpoint/events.h"

enum { OPERATION_FLAGS = SHUNT_QUIET | SHUNT_WAIT | SHUNT_FENCE, QUEUED_BYTES_MAX = 4 * MIB };

struct operation {
	struct list in_connection, in_awaiting;
	unsigned flags;
	bool owes_access, owes_message, began, must_be_served; /* owes_: that part is still to be sent */
	_Atomic uint32_t completed; /* a futex, for SHUNT_WAIT: 2 while its thread sleeps, then 1 */
	struct shunt_handle handle;
	struct access access;
	shunt_region *local;
	uint64_t moved;          /* bytes of a served put or get */
	uint64_t message_number; /* the ack or flush that it waits for, or 0 */
	uint64_t deadline;
	size_t message_size;
	_Alignas(uint64_t) char message[];
};
_Static_assert(sizeof(struct operation) + CACHE_LINE <= SMALL_EVENT, "a short message needs no allocation");

static inline struct event *event_of(struct operation *operation)
{
	return (struct event *)(void *)operation - 1;
}

static inline struct operation *first_operation(const struct list *list)
{
	return list_empty(list) ? NULL : container_of(list->next, struct operation, in_connection);
}

/* Takes the operation off its lists and tells the program. An error already stored in its event overrides `status`. */
void operation_complete(shunt_connection *connection, struct operation *operation, int status);
/* Records that the access has been sent to the target, with so many of a put's bytes. */
void operation_await_target(shunt_connection *connection, struct operation *operation, size_t bytes_sent);
/* The oldest access that awaits a result, or NULL. */
struct operation *operation_awaiting(const shunt_connection *connection);
void operation_stop_awaiting(shunt_connection *connection, struct operation *operation);

/* Whether an RDMA device may still be reading or writing the memory of one of the connection's operations. */
static inline bool connection_has_device_at_work(const shunt_connection *connection)
{
	const struct operation *half_posted = first_operation(&connection->queued);
	return (connection->awaits_device && connection->awaited_count > 0) ||
	       (half_posted && half_posted->access.posted > 0);
}

/* Reserves room in the link, writes a message's head there, and returns where its bytes go. Returns NULL for lack of
 * credit or of room. Follow with message_end. */
static inline char *message_begin(shunt_connection *connection, size_t size, uint8_t flags)
{
	const struct record_head head = { .type = RECORD_MESSAGE, .flags = flags };
	if (unlikely(connection->credit < message_cost(size)))
		return NULL;
	char *room = connection->link->ops->reserve(connection->link, sizeof head + size);
	connection->lacks_room = !room;
	if (unlikely(!room))
		return NULL;
	memcpy(room, &head, sizeof head);
	return room + sizeof head;
}

static inline void message_end(shunt_connection *connection, size_t size)
{
	connection->link->ops->commit(connection->link, sizeof(struct record_head) + size, false);
	connection->credit -= message_cost(size);
	connection->messages_sent++;
	stats_slot_count(&connection->stats_slot, FLOW_SENT, size);
}

/* The message_number of an operation whose message has just been committed. */
static inline uint64_t message_number_to_await(const shunt_connection *connection)
{
	return connection->needs_acks || connection->needs_flush ? connection->messages_sent : 0;
}

/* Counts an access in the stats slot. Only the initiator counts: the target never learns of a direct access. */
static inline void count_access(shunt_connection *connection, const struct access *access, enum way way)
{
	stats_slot_count(&connection->stats_slot, access->kind == ACCESS_GET ? FLOW_RECEIVED : FLOW_SENT, access->size);
	stats_slot_set_way(&connection->stats_slot, (enum stats_way)way);
}

/* Checks an access against a grant that is not WAY_SERVED, and has the link do it. Returns the check's error, or else
 * the result of the link's `access`. */
static inline int access_directly(shunt_connection *connection, struct remote *remote, struct access *access)
{
	int status = access_check(access, remote->grant.address, remote->grant.size, remote->grant.rights);
	if (likely(!status))
		status = connection->link->ops->access(connection->link, remote, access);
	if (likely(!status) || status == -EINPROGRESS)
		count_access(connection, access, (enum way)remote->grant.way);
	return status;
}
