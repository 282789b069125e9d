/* The soak's connections of <shunt.h>. */
#include "endpoint/harness/ends.h"
#include "scale/soak/face.h"

#include <inttypes.h>
#include <string.h>

static struct ends ends[PLACES];

/* Those that come and go share their endpoints. */
static void open_connection(int place)
{
	static shunt_endpoint *client, *server;
	if (place == LASTING) {
		ends[place] = open_ends(ORDERED);
		client = open_endpoint();
		server = open_endpoint();
	} else {
		ends[place] = join_endpoints(client, server, ORDERED);
	}
}

static void pass_message(int place, size_t offset, size_t size)
{
	assert_gives(send_numbered(ends[place].client, offset, size, SHUNT_QUIET), 0);
	expect_numbered(ends[place].server, offset, size);
}

static void close_connection(int place)
{
	shunt_disconnect(ends[place].client.connection);
	take_event(ends[place].server.endpoint, SHUNT_EVENT_CLOSED);
	shunt_disconnect(ends[place].server.connection);
}

/* One at a time keeps both ends on their short cuts. */
static void pass_numbers(uint64_t first, uint64_t end)
{
	const struct ends lasting = ends[LASTING];
	const int patience = patience_ms();
	for (uint64_t number = first; number < end; number++) {
		struct shunt_event *event = NULL;
		if (shunt_send(lasting.client.connection, &number, sizeof number, NULL, SHUNT_QUIET) != 0 ||
		    shunt_next(lasting.server.endpoint, &event, patience) != 0 || event->type != SHUNT_EVENT_MESSAGE ||
		    event->size != sizeof number || memcmp(event->data, &number, sizeof number) != 0)
			fail_msg("message %" PRIu64 " did not come next", number);
		shunt_release(event);
	}
}

#define CONNECTIONS .open = open_connection, .pass = pass_message, .close = close_connection
const struct face endpoints_on_shm = { "endpoints on shm", "shm", CONNECTIONS, .pass_numbers = pass_numbers };
const struct face endpoints_on_tcp = { "endpoints on tcp", "tcp", CONNECTIONS };
