/* The soak's connections of <shunt.h>. */
#include "endpoint/harness/ends.h"
#include "scale/soak/face.h"

#include <inttypes.h>
#include <string.h>

static struct ends ends[SLOTS];

/* The short-lived connections all share one pair of endpoints. */
static void open_connection(int slot)
{
	static shunt_endpoint *client, *server;
	if (slot == LONG_LIVED) {
		ends[slot] = open_ends(ORDERED);
		client = open_endpoint();
		server = open_endpoint();
	} else {
		ends[slot] = join_endpoints(client, server, ORDERED);
	}
}

static void pass_message(int slot, size_t offset, size_t size)
{
	assert_gives(send_numbered(ends[slot].client, offset, size, SHUNT_QUIET), 0);
	expect_numbered(ends[slot].server, offset, size);
}

static void close_connection(int slot)
{
	shunt_disconnect(ends[slot].client.connection);
	take_event(ends[slot].server.endpoint, SHUNT_EVENT_CLOSED);
	shunt_disconnect(ends[slot].server.connection);
}

/* One message at a time keeps both ends on their fast paths. */
static void pass_numbers(uint64_t first, uint64_t end)
{
	const struct ends long_lived = ends[LONG_LIVED];
	const int timeout_ms = wait_limit_ms();
	for (uint64_t number = first; number < end; number++) {
		struct shunt_event *event = NULL;
		if (shunt_send(long_lived.client.connection, &number, sizeof number, NULL, SHUNT_QUIET) != 0 ||
		    shunt_next(long_lived.server.endpoint, &event, timeout_ms) != 0 ||
		    event->type != SHUNT_EVENT_MESSAGE || event->size != sizeof number ||
		    memcmp(event->data, &number, sizeof number) != 0)
			fail_msg("message %" PRIu64 " did not come next", number);
		shunt_release(event);
	}
}

#define CONNECTIONS .open = open_connection, .pass = pass_message, .close = close_connection
const struct face endpoints_on_shm = { "endpoints on shm", "shm", CONNECTIONS, .pass_numbers = pass_numbers };
const struct face endpoints_on_tcp = { "endpoints on tcp", "tcp", CONNECTIONS };
