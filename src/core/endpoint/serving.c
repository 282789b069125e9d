/* The target's side of one-sided access, where the initiator cannot do it alone. Replies queue as descriptions, not as
 * data, so taking in a request never waits for room, and two ends that read each other cannot deadlock. */
#include <stdlib.h>

#include "core/endpoint/endpoint.h"

struct reply {
	struct list node;
	enum record_type type;
	int status;
	bool is_for_put;
	struct shunt_handle handle;
	uint64_t offset, left, before; /* `left` bytes of a get go ahead of its result */
	uint64_t device_accesses;      /* how many device accesses must be done before a release is sent */
};

/* Whether a reply counts towards the peer's limit. Revokes and releases do not: they only let the peer free resources,
 * and there is at most one for each grant. */
static bool is_counted(enum record_type type)
{
	return type != RECORD_REVOKE && type != RECORD_RELEASE;
}

/* Returns false only if the peer has too many requests outstanding. */
static bool queue_reply(shunt_connection *connection, struct reply contents)
{
	if (is_counted(contents.type) && connection->reply_count++ > ACCESSES_AWAITED_MAX)
		return false;
	struct reply *reply = malloc(sizeof *reply);
	if (reply) {
		*reply = contents;
		list_append(&connection->replies, &reply->node);
	} else if (is_counted(contents.type)) {
		connection->pending_end = -ENOMEM;
	}
	return true;
}

/* The handle is looked up for each piece, so nothing touches a region once it is deregistered. */
static int resolve(shunt_connection *connection, const struct shunt_handle *handle, const struct access *access,
                   char **base)
{
	const shunt_region *region = region_find(connection->endpoint, handle);
	connection->endpoint->served_lately = true;
	if (!region)
		return -ENOENT;
	*base = region->memory.base;
	return access_check(access, (uintptr_t)*base, region->memory.size, region->memory.rights);
}

static bool put_piece(shunt_connection *connection, const char *bytes, size_t size)
{
	struct incoming_put *put = &connection->put;
	/* Check the whole remainder, so that a put which would run off the end changes nothing. */
	const struct access rest = { .kind = ACCESS_PUT, .offset = put->offset, .size = put->left };
	char *base = NULL;
	if (size > put->left)
		return false;
	if (!put->status && (put->status = resolve(connection, &put->handle, &rest, &base)) == 0 && size > 0)
		store_last_byte_last(base + put->offset, bytes, size);
	put->offset += size;
	put->left -= size;
	const struct reply result = { .type = RECORD_RESULT, .status = put->status, .is_for_put = true };
	return put->left > 0 || queue_reply(connection, result);
}

bool serve_put_data(shunt_connection *connection, const char *bytes, size_t size)
{
	return connection->put.left > 0 && put_piece(connection, bytes, size);
}

/* `size` counts the bytes that follow the record. */
static inline bool is_valid_leased(const struct leased_record *record, size_t size)
{
	return record->head.flags <= ACCESS_GET && record->head.value - 1 < LEASED_ACCESS_MAX &&
	       size == (record->head.flags == ACCESS_PUT ? record->head.value : 0);
}

bool serve_at_once(shunt_connection *connection, const struct leased_record *record, const char *bytes, size_t size)
{
	struct link *link = connection->link;
	struct access access = { .kind = (enum access_kind)record->head.flags,
		                 .offset = record->offset,
		                 .size = record->head.value };
	const size_t answered = access.kind == ACCESS_GET ? access.size : 0;
	struct number_record result = { .head.type = RECORD_RESULT };
	char *base = NULL;
	if (!is_valid_leased(record, size) || !list_empty(&connection->replies) || connection->reserved ||
	    connection->put.left > 0 || (connection->flags & SHUNT_UNRELIABLE) ||
	    resolve(connection, &record->handle, &access, &base) != 0)
		return false;
	char *room = link->ops->reserve(link, sizeof result + answered);
	if (!room)
		return false;
	access.local = answered ? room + sizeof result : (char *)bytes;
	access_apply(&access, base);
	memcpy(room, &result, sizeof result);
	link->ops->commit(link, sizeof result + answered, false);
	if (access.kind == ACCESS_PUT)
		connection->put.status = 0;
	return true;
}

bool serve_access(shunt_connection *connection, const struct access_record *record, const char *bytes, size_t size)
{
	struct access access = { .kind = (enum access_kind)record->head.flags,
		                 .offset = record->offset,
		                 .size = record->size,
		                 .operand = record->operand,
		                 .expected = record->expected };
	if (record->head.flags > ACCESS_COMPARE_SWAP || connection->put.left > 0 ||
	    (connection->flags & SHUNT_UNRELIABLE) ||
	    (access_is_atomic(access.kind) && access.size != sizeof(uint64_t)))
		return false;
	if (access.kind == ACCESS_PUT) {
		connection->put = (struct incoming_put){ record->handle, access.offset, access.size, 0 };
		return put_piece(connection, bytes, size);
	}
	char *base = NULL;
	struct reply reply = { .type = RECORD_RESULT, .handle = record->handle, .offset = access.offset };
	reply.status = resolve(connection, &record->handle, &access, &base);
	if (reply.status == 0 && access.kind == ACCESS_GET)
		reply.left = access.size;
	else if (reply.status == 0)
		access_apply(&access, base);
	reply.before = access.before;
	if (!queue_reply(connection, reply))
		return false;
	/* Reply at once if there is room, so that this get is unlikely to see a put that follows it. */
	if (!connection->reserved)
		serve_replies(connection);
	return true;
}

bool serve_leased_access(shunt_connection *connection, const struct leased_record *record, const char *bytes,
                         size_t size)
{
	if (connection->link->path != PATH_SHM)
		return false;
	if (likely(serve_at_once(connection, record, bytes, size)))
		return true;
	if (!is_valid_leased(record, size))
		return false;
	const struct access_record ordinary = { .head = { .type = RECORD_ACCESS, .flags = record->head.flags },
		                                .handle = record->handle,
		                                .offset = record->offset,
		                                .size = record->head.value };
	return serve_access(connection, &ordinary, bytes, size);
}

bool serve_lookup(shunt_connection *connection, const struct shunt_handle *handle)
{
	return queue_reply(connection, (struct reply){ .type = RECORD_GRANT, .handle = *handle });
}

void serve_revocation(shunt_connection *connection, const struct shunt_handle *handle)
{
	queue_reply(connection, (struct reply){ .type = RECORD_REVOKE, .handle = *handle });
}

bool serve_release(shunt_connection *connection, const struct shunt_handle *handle)
{
	const struct remote *remote = remote_find(connection, handle);
	if (remote && remote->grant.way == WAY_DEVICE)
		queue_reply(connection, (struct reply){ .type = RECORD_RELEASE,
		                                        .handle = *handle,
		                                        .device_accesses = connection->device_accesses });
	remote_forget(connection, handle);
	return true;
}

static bool send_result(shunt_connection *connection, struct reply *reply)
{
	const struct record_head head = { .type = RECORD_GET_DATA };
	const struct access rest = { .kind = ACCESS_GET, .offset = reply->offset, .size = reply->left };
	char *base = NULL;
	if (reply->left > 0 && !reply->status && !(reply->status = resolve(connection, &reply->handle, &rest, &base))) {
		size_t sent = connection_send_chunks(connection, head, base + rest.offset, rest.size);
		reply->offset += sent;
		reply->left -= sent;
		if (reply->left > 0)
			return false;
	}
	const struct number_record result = { { .type = RECORD_RESULT, .value = (uint32_t)-reply->status },
		                              reply->before };
	return connection_send(connection, &result, sizeof result, NULL, 0);
}

/* The grant is made only once there is room to send it. */
static bool send_grant(shunt_connection *connection, const struct reply *reply)
{
	struct link *link = connection->link;
	struct grant_record record = { .head.type = RECORD_GRANT };
	shunt_region *region = region_find(connection->endpoint, &reply->handle);
	void *room = link->ops->reserve(link, sizeof record);
	connection->lacks_room = !room;
	if (!room)
		return false;
	if (region)
		region_grant(region, connection, &record.grant);
	else
		record.head.value = ENOENT;
	memcpy(room, &record, sizeof record);
	link->ops->commit(link, sizeof record, true);
	return true;
}

static bool send_reply(shunt_connection *connection, struct reply *reply)
{
	const struct handle_record record = { { .type = (uint8_t)reply->type }, reply->handle };
	if (!is_counted(reply->type))
		return connection->device_accesses_done >= reply->device_accesses &&
		       connection_send(connection, &record, sizeof record, NULL, 0);
	return reply->type == RECORD_GRANT ? send_grant(connection, reply) : send_result(connection, reply);
}

static void drop_reply(shunt_connection *connection, struct reply *reply)
{
	connection->reply_count -= is_counted(reply->type);
	list_remove(&reply->node);
	free(reply);
}

bool serve_replies(shunt_connection *connection)
{
	list_for_each(node, &connection->replies) {
		struct reply *reply = container_of(node, struct reply, node);
		if (!send_reply(connection, reply))
			return false;
		drop_reply(connection, reply);
	}
	return true;
}

bool serve_owes_only_an_ack(const shunt_connection *connection)
{
	const struct list *first = connection->replies.next;
	return list_empty(&connection->replies) ||
	       (first == connection->replies.previous && container_of(first, struct reply, node)->is_for_put);
}

void serve_drop_replies(shunt_connection *connection)
{
	list_for_each(node, &connection->replies)
		drop_reply(connection, container_of(node, struct reply, node));
}
