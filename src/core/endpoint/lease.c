#include "core/endpoint/endpoint.h"

enum {
	ACCESSES_BEFORE_ASKING = 256,
	/* The first request may only bring the connection among those that the target polls, so a second follows. */
	ACCESSES_BETWEEN_REQUESTS = 64,
	BACKOFF_MAX = 6,          /* each level quadruples the accesses before asking */
	ACCESSES_TO_REPAY = 4096, /* about twice what the longest hold-up costs */
};
/* What a small access by the kernel takes, at most. */
#define KERNEL_ACCESS (2 * MICROSECOND)

static bool send_record(shunt_connection *connection, uint32_t value)
{
	const struct record_head head = { .type = RECORD_LEASE, .value = value };
	return connection_send(connection, &head, sizeof head, NULL, 0);
}

void lease_count_kernel_access(shunt_connection *connection)
{
	struct lease *lease = &connection->lease;
	const uint32_t first = (uint32_t)ACCESSES_BEFORE_ASKING << 2 * lease->backoff;
	if (++lease->by_kernel != first && lease->by_kernel < first + ACCESSES_BETWEEN_REQUESTS)
		return;
	if (lease->by_kernel != first) {
		lease->by_kernel = 0;
		lease->backoff += lease->backoff < BACKOFF_MAX;
	}
	send_record(connection, LEASE_ASKED);
}

void lease_drop(struct lease *lease)
{
	if (!lease->is_held)
		return;
	lease->is_held = false;
	lease->by_kernel = 0;
	lease->backoff = lease->used >= ACCESSES_TO_REPAY ? 0 : lease->backoff + (lease->backoff < BACKOFF_MAX);
}

static void consider_request(shunt_connection *connection)
{
	struct lease *lease = &connection->lease;
	if (lease->is_given || thread_is_service || !list_linked(&connection->in_hot) ||
	    endpoint_is_watched(connection->endpoint) || !progress_start_tick(connection->endpoint))
		return;
	lease->is_given = true;
	lease->served = 0;
	lease->reviewed_at = clock_now();
}

bool lease_take_record(shunt_connection *connection, uint32_t value)
{
	struct lease *lease = &connection->lease;
	if (value == LEASE_ASKED) {
		consider_request(connection);
	} else if (value == LEASE_GRANTED) {
		lease->is_held = lease->was_ever_held = true;
		lease->used = 0;
	} else {
		lease_drop(lease);
	}
	return value <= LEASE_ENDED && connection->link->path == PATH_SHM;
}

bool lease_announce(shunt_connection *connection)
{
	struct lease *lease = &connection->lease;
	if (lease->is_announced != lease->is_given &&
	    send_record(connection, lease->is_given ? LEASE_GRANTED : LEASE_ENDED))
		lease->is_announced = lease->is_given;
	return lease->is_announced == lease->is_given;
}

/* A tick that comes early in a lease judges nothing, since the initiator has yet to hear of it. */
bool lease_review(struct lease *lease)
{
	const uint64_t now = clock_now(), elapsed = now - lease->reviewed_at;
	if (elapsed < MILLISECOND / 2)
		return true;
	const bool has_paid = lease->served * KERNEL_ACCESS >= elapsed;
	lease->served = 0;
	lease->reviewed_at = now;
	return has_paid;
}
