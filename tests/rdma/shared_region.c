/* One region that several peers use at once.
 *
 *   test-rdma-shared-region serve URI SIZE
 *   test-rdma-shared-region use URI SIZE PEERS
 *
 * The peers all connect, and then each in turn puts SIZE bytes, gets them back and prints the way that they took. */
#include <shunt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FOREVER = -1, CONNECT_TIMEOUT_MS = 60000, PEERS_MAX = 16 };

static void check(int status, const char *what)
{
	if (status < 0) {
		fprintf(stderr, "%s: %s\n", what, strerror(-status));
		exit(EXIT_FAILURE);
	}
}

static _Noreturn void serve(const char *uri, size_t size)
{
	shunt_endpoint *endpoint;
	shunt_region *region;
	check(shunt_open(uri, &endpoint), uri);
	check(shunt_allocate(endpoint, size, SHUNT_READ | SHUNT_WRITE, &region), "allocate");
	struct shunt_handle handle = shunt_handle_of(region);
	puts("serving");
	for (;;) {
		struct shunt_event *event;
		check(shunt_next(endpoint, &event, FOREVER), "next event");
		if (event->type == SHUNT_EVENT_REQUEST) {
			check(shunt_accept(event->connection, NULL), "accept");
		} else if (event->type == SHUNT_EVENT_CONNECTED) {
			check(shunt_send(event->connection, &handle, sizeof handle, NULL, SHUNT_QUIET), "send");
		} else if (event->type == SHUNT_EVENT_CLOSED) {
			shunt_disconnect(event->connection);
			puts("closed");
		}
		shunt_release(event);
	}
}

static struct shunt_event *await_event(shunt_endpoint *endpoint, enum shunt_event_type type)
{
	for (;;) {
		struct shunt_event *event;
		check(shunt_next(endpoint, &event, FOREVER), "next event");
		check(event->status, shunt_reason(event->connection));
		if (event->type == type)
			return event;
		shunt_release(event);
	}
}

static const char *await_way(shunt_endpoint *endpoint)
{
	struct shunt_event *event = await_event(endpoint, SHUNT_EVENT_DONE);
	const char *way = event->way == SHUNT_WAY_DEVICE ? "device" : "copied";
	shunt_release(event);
	return way;
}

static void use(const char *uri, size_t size, size_t peers)
{
	shunt_endpoint *endpoint;
	shunt_connection *connections[PEERS_MAX];
	struct shunt_access access = { .size = size };
	check(shunt_open(NULL, &endpoint), "open");
	check(shunt_allocate(endpoint, 2 * size, 0, &access.local), "allocate");
	for (size_t i = 0; i < peers; i++) {
		check(shunt_connect(endpoint, uri, NULL, 0, 0, CONNECT_TIMEOUT_MS, NULL, &connections[i]), uri);
		struct shunt_event *event = await_event(endpoint, SHUNT_EVENT_MESSAGE);
		memcpy(&access.remote, event->data, sizeof access.remote);
		shunt_release(event);
	}
	unsigned char *bytes = shunt_address(access.local);
	for (size_t i = 0; i < peers; i++) {
		for (size_t at = 0; at < size; at++)
			bytes[at] = (unsigned char)(at % 251 + i);
		access.local_offset = 0;
		check(shunt_put(connections[i], &access), "put");
		const char *put_way = await_way(endpoint);
		access.local_offset = size;
		check(shunt_get(connections[i], &access), "get");
		const char *get_way = await_way(endpoint);
		printf("put=%s get=%s bytes=%s\n", put_way, get_way,
		       memcmp(bytes, bytes + size, size) ? "wrong" : "right");
	}
	shunt_close(endpoint);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 4 && strcmp(argv[1], "serve") == 0)
		serve(argv[2], strtoul(argv[3], NULL, 10));
	if (argc != 5 || strcmp(argv[1], "use") != 0 || strtoul(argv[4], NULL, 10) > PEERS_MAX) {
		fprintf(stderr, "usage: %s serve URI SIZE | use URI SIZE PEERS\n", argv[0]);
		return 2;
	}
	use(argv[2], strtoul(argv[3], NULL, 10), strtoul(argv[4], NULL, 10));
	return 0;
}
