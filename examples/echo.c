/* Messages: a server that sends back what it receives, and its client.
 *
 *   cc echo.c -o echo $(pkg-config --cflags --libs shunt)
 *   ./echo serve shunt://127.0.0.1:7000 &
 *   ./echo send shunt://127.0.0.1:7000 hello */
#include <shunt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FOREVER = -1, CONNECT_TIMEOUT_MS = 10000 };

static void check(int status, const char *what)
{
	if (status < 0) {
		fprintf(stderr, "%s: %s\n", what, strerror(-status));
		exit(EXIT_FAILURE);
	}
}

static void answer(const struct shunt_event *event)
{
	int status = event->status;
	if (event->type == SHUNT_EVENT_REQUEST)
		status = shunt_accept(event->connection, NULL);
	else if (event->type == SHUNT_EVENT_MESSAGE)
		status = shunt_send(event->connection, event->data, event->size, NULL, SHUNT_QUIET);
	else if (event->type == SHUNT_EVENT_DONE)
		return; /* an echo failed, and CLOSED will follow */
	/* One client's trouble must not stop the server. */
	if (status < 0 || event->type == SHUNT_EVENT_CLOSED)
		shunt_disconnect(event->connection);
}

static _Noreturn void serve(const char *uri)
{
	shunt_endpoint *endpoint;
	check(shunt_open(uri, &endpoint), uri);
	printf("%s\n", shunt_uri(endpoint));
	fflush(stdout);
	for (;;) {
		struct shunt_event *event;
		check(shunt_next(endpoint, &event, FOREVER), "next event");
		answer(event);
		shunt_release(event);
	}
}

static struct shunt_event *await(shunt_endpoint *endpoint, enum shunt_event_type type)
{
	struct shunt_event *event;
	check(shunt_next(endpoint, &event, FOREVER), "next event");
	if (event->type != type || event->status < 0) {
		fprintf(stderr, "the connection ended: %s\n", shunt_reason(event->connection));
		exit(EXIT_FAILURE);
	}
	return event;
}

static void send_text(const char *uri, const char *text)
{
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	check(shunt_open(NULL, &endpoint), "open");
	check(shunt_connect(endpoint, uri, NULL, 0, 0, CONNECT_TIMEOUT_MS, NULL, &connection), uri);
	shunt_release(await(endpoint, SHUNT_EVENT_CONNECTED));

	check(shunt_send(connection, text, strlen(text), NULL, SHUNT_QUIET), "send");
	struct shunt_event *reply = await(endpoint, SHUNT_EVENT_MESSAGE);
	/* A zero byte follows every message, so text needs no terminator of its own. */
	printf("%s came back over %s\n", (const char *)reply->data, shunt_path(connection));
	shunt_release(reply);
	shunt_close(endpoint);
}

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], "serve") == 0)
		serve(argv[2]);
	if (argc != 4 || strcmp(argv[1], "send") != 0) {
		fprintf(stderr, "usage: echo serve URI | echo send URI TEXT\n");
		return 2;
	}
	send_text(argv[2], argv[3]);
	return 0;
}
