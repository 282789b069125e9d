/* The starvation scenarios for shunt.h: messages, and each kind of access to a registered region and to an allocated
 * one. */
#include "starvation/harness/scenario.h"

#include <shunt.h>
#include <string.h>

enum { REGISTERED, ALLOCATED, KINDS };
enum { SIZE = 16 * KIB, WORD = sizeof(uint64_t), RIGHTS = SHUNT_READ | SHUNT_WRITE | SHUNT_ATOMIC, MESSAGE = 5000 };

static shunt_endpoint *endpoint;
static shunt_connection *connection;
static shunt_region *regions[KINDS];
static struct shunt_event *event;
static int descriptor;
static _Alignas(WORD) uint8_t memory[2 * SIZE];

static void release_event(void)
{
	if (event)
		shunt_release(event);
	event = NULL;
}

static void hang_up(void)
{
	release_event();
	if (connection)
		shunt_disconnect(connection);
	connection = NULL;
}

static void tear_down(void)
{
	hang_up();
	for (int kind = 0; kind < KINDS; kind++)
		if (regions[kind])
			assert_int_equal(shunt_deregister(regions[kind]), 0);
	if (endpoint)
		shunt_close(endpoint);
	memset(memory, 0, sizeof memory);
	regions[REGISTERED] = regions[ALLOCATED] = NULL;
	endpoint = NULL;
}

static bool expect_event(enum shunt_event_type type)
{
	release_event();
	if (!gives_zero(shunt_next(endpoint, &event, -1)) || !gives_zero(event->status))
		return false;
	if (event->type == SHUNT_EVENT_CLOSED && type != SHUNT_EVENT_CLOSED)
		return check_outcome(ECONNRESET, "an early end");
	assert_int_equal(event->type, type);
	if (type == SHUNT_EVENT_CONNECTED)
		expect_path(shunt_path(connection));
	return true;
}

static bool accept_client(void)
{
	int error;
	while ((error = shunt_next(endpoint, &event, 0)) == -EAGAIN && !peer_gave_up())
		poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, SLICE_MS);
	if (error == -EAGAIN || !gives_zero(error))
		return false;
	assert_int_equal(event->type, SHUNT_EVENT_REQUEST);
	assert_int_equal(event->size, PING_SIZE);
	check_pattern(event->data, 0, PING_SIZE);
	connection = event->connection;
	return gives_zero(shunt_accept(connection, NULL)) && expect_event(SHUNT_EVENT_CONNECTED);
}

static bool run_server(void)
{
	if (!gives_zero(shunt_open("shunt://127.0.0.1", &endpoint)) ||
	    ((descriptor = shunt_descriptor(endpoint)) < 0 && !gives_zero(descriptor)) ||
	    !gives_zero(shunt_register(endpoint, memory, SIZE + WORD, RIGHTS, &regions[REGISTERED])) ||
	    !gives_zero(shunt_allocate(endpoint, SIZE + WORD, RIGHTS, &regions[ALLOCATED])))
		return false;
	const struct shunt_handle handles[KINDS] = { shunt_handle_of(regions[0]), shunt_handle_of(regions[1]) };
	announce_listening(shunt_uri(endpoint));
	if (!accept_client() || !gives_zero(shunt_send(connection, handles, sizeof handles, NULL, SHUNT_QUIET)) ||
	    !expect_event(SHUNT_EVENT_MESSAGE))
		return false;
	assert_int_equal(event->size, MESSAGE);
	check_pattern(event->data, 0, MESSAGE);
	for (int kind = 0; kind < KINDS; kind++) {
		check_pattern(shunt_address(regions[kind]), kind, SIZE);
		assert_int_equal(((uint64_t *)shunt_address(regions[kind]))[SIZE / WORD], 1);
	}
	return expect_event(SHUNT_EVENT_CLOSED);
}

static bool use_region(struct shunt_handle handle, int kind)
{
	struct shunt_access put = { .remote = handle, .local = regions[0], .size = SIZE, .flags = SHUNT_WAIT },
			    get = put;
	struct shunt_access add = { .remote = handle, .remote_offset = SIZE, .flags = SHUNT_WAIT };
	uint64_t before = 1;
	get.local_offset = SIZE;
	memcpy(memory, pattern_at(kind), SIZE);
	if (!gives_zero(shunt_put(connection, &put)) || !gives_zero(shunt_get(connection, &get)) ||
	    !gives_zero(shunt_add(connection, &add, 1, &before)))
		return false;
	check_pattern(memory + SIZE, kind, SIZE);
	assert_int_equal(before, 0);
	return true;
}

static bool run_client(void)
{
	const char *uri = await_listening();
	if (!uri || !gives_zero(shunt_open("shunt://127.0.0.1", &endpoint)) ||
	    !gives_zero(shunt_register(endpoint, memory, sizeof memory, 0, &regions[0])) ||
	    !gives_zero(shunt_connect(endpoint, uri, pattern_at(0), PING_SIZE, 0, -1, NULL, &connection)) ||
	    !expect_event(SHUNT_EVENT_CONNECTED) || !expect_event(SHUNT_EVENT_MESSAGE))
		return false;
	const struct shunt_handle *handles = event->data;
	assert_int_equal(event->size, KINDS * sizeof *handles);
	return use_region(handles[REGISTERED], REGISTERED) && use_region(handles[ALLOCATED], ALLOCATED) &&
	       gives_zero(shunt_send(connection, pattern_at(0), MESSAGE, NULL, SHUNT_WAIT));
}

static void answer_event(void)
{
	shunt_connection *caller = event->connection;
	if (event->type == SHUNT_EVENT_REQUEST) {
		assert_int_equal(shunt_accept(caller, NULL), 0);
	} else if (event->type == SHUNT_EVENT_CLOSED || !gives_zero(event->status) ||
	           (event->type == SHUNT_EVENT_MESSAGE &&
	            !gives_zero(shunt_send(caller, event->data, event->size, NULL, SHUNT_WAIT)))) {
		shunt_disconnect(caller);
	}
}

static bool echo_to_all(void)
{
	if (!gives_zero(shunt_open("shunt://127.0.0.1", &endpoint)))
		return false;
	announce_listening(shunt_uri(endpoint));
	for (; !peer_is_finished(); release_event()) {
		int error = shunt_next(endpoint, &event, SLICE_MS);
		if (error != -EAGAIN && gives_zero(error))
			answer_event();
	}
	return true;
}

static bool fetch_echo(const char *uri)
{
	return gives_zero(shunt_connect(endpoint, uri, NULL, 0, 0, -1, NULL, &connection)) &&
	       expect_event(SHUNT_EVENT_CONNECTED) &&
	       gives_zero(shunt_send(connection, pattern_at(0), MESSAGE, NULL, SHUNT_WAIT)) &&
	       expect_event(SHUNT_EVENT_MESSAGE);
}

static bool call_until_answered(void)
{
	const char *uri = await_listening();
	if (!uri || !gives_zero(shunt_open("shunt://127.0.0.1", &endpoint)))
		return false;
	for (; !fetch_echo(uri); sleep_ms(RETRY_MS))
		hang_up();
	assert_int_equal(event->size, MESSAGE);
	check_pattern(event->data, 0, MESSAGE);
	return true;
}

static void an_endpoint_works_again_after_every_shortage(void)
{
	starve(&(struct scenario){ { echo_to_all, call_until_answered }, tear_down });
}

static void endpoints_survive_every_shortage(void)
{
	starve(&(struct scenario){ { run_server, run_client }, tear_down });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(endpoints_survive_every_shortage),
		CASE(an_endpoint_works_again_after_every_shortage),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
