/* One-sided access: a notice board in the server's memory, which clients write and read without its help.
 *
 *   cc board.c -o board $(pkg-config --cflags --libs shunt)
 *   ./board serve shunt://127.0.0.1:7000 &
 *   ./board post shunt://127.0.0.1:7000 hello */
#include <shunt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FOREVER = -1, CONNECT_TIMEOUT_MS = 10000, NOTICES = 16, NOTICE_SIZE = 64 };

struct board {
	uint64_t posted;
	char notices[NOTICES][NOTICE_SIZE];
};

static void check(int status, const char *what)
{
	if (status < 0) {
		fprintf(stderr, "%s: %s\n", what, strerror(-status));
		exit(EXIT_FAILURE);
	}
}

/* All that the server does is give each client the board's handle. */
static _Noreturn void serve(const char *uri)
{
	shunt_endpoint *endpoint;
	shunt_region *board;
	check(shunt_open(uri, &endpoint), uri);
	check(shunt_allocate(endpoint, sizeof(struct board), SHUNT_READ | SHUNT_WRITE | SHUNT_ATOMIC, &board), "board");
	struct shunt_handle handle = shunt_handle_of(board);
	printf("%s\n", shunt_uri(endpoint));
	fflush(stdout);
	for (;;) {
		struct shunt_event *event;
		check(shunt_next(endpoint, &event, FOREVER), "next event");
		int status = event->status;
		if (event->type == SHUNT_EVENT_REQUEST)
			status = shunt_accept(event->connection, NULL);
		else if (event->type == SHUNT_EVENT_CONNECTED && status == 0)
			status = shunt_send(event->connection, &handle, sizeof handle, NULL, SHUNT_WAIT);
		if (status < 0 || event->type == SHUNT_EVENT_CLOSED)
			shunt_disconnect(event->connection);
		shunt_release(event);
	}
}

static struct shunt_handle await_handle(shunt_endpoint *endpoint)
{
	for (;;) {
		struct shunt_event *event;
		check(shunt_next(endpoint, &event, FOREVER), "next event");
		if (event->type == SHUNT_EVENT_MESSAGE && event->size == sizeof(struct shunt_handle)) {
			struct shunt_handle handle = *(const struct shunt_handle *)event->data;
			shunt_release(event);
			return handle;
		}
		if (event->status < 0 || event->type == SHUNT_EVENT_CLOSED) {
			fprintf(stderr, "the connection ended: %s\n", shunt_reason(event->connection));
			exit(EXIT_FAILURE);
		}
		shunt_release(event);
	}
}

static void post(const char *uri, const char *text)
{
	struct board copy = { 0 };
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	check(shunt_open(NULL, &endpoint), "open");
	check(shunt_connect(endpoint, uri, NULL, 0, 0, CONNECT_TIMEOUT_MS, NULL, &connection), uri);
	struct shunt_access access = { .remote = await_handle(endpoint), .flags = SHUNT_WAIT };
	check(shunt_register(endpoint, &copy, sizeof copy, 0, &access.local), "register");

	/* The atomic gives each client a slot of its own, however many post at once. */
	uint64_t ticket;
	access.remote_offset = offsetof(struct board, posted);
	check(shunt_add(connection, &access, 1, &ticket), "add");

	size_t slot = ticket % NOTICES;
	snprintf(copy.notices[slot], NOTICE_SIZE, "%s", text);
	access.remote_offset = access.local_offset = offsetof(struct board, notices) + slot * NOTICE_SIZE;
	access.size = NOTICE_SIZE;
	check(shunt_put(connection, &access), "put");

	access.remote_offset = access.local_offset = 0;
	access.size = sizeof copy;
	check(shunt_get(connection, &access), "get");
	printf("the board, over %s:\n", shunt_path(connection));
	for (size_t i = 0; i < NOTICES && i < copy.posted; i++)
		printf("%.*s\n", NOTICE_SIZE, copy.notices[i]);
	shunt_close(endpoint);
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "serve") == 0)
		serve(argv[2]);
	if (argc != 4 || strcmp(argv[1], "post") != 0) {
		fprintf(stderr, "usage: board serve URI | board post URI TEXT\n");
		return 2;
	}
	post(argv[2], argv[3]);
	return 0;
}
