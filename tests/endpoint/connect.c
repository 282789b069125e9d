/* How endpoints are named, and how connections between them begin or fail to. */
#include "endpoint/harness/suite.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int port_in(const char *uri)
{
	return (int)strtol(strrchr(uri, ':') + 1, NULL, 10);
}

static void expect_reachable(shunt_endpoint *server, const char *uri)
{
	struct ends ends = { .client = start_connect(open_endpoint(), uri, ORDERED) };
	ends.server = accept_next(server);
	expect_connected(ends.client);
	expect_talking(ends);
}

static struct end connect_briefly(const char *uri)
{
	struct end end = { .endpoint = open_endpoint() };
	assert_gives(shunt_connect(end.endpoint, uri, NULL, 0, 0, MOMENT_MS, NULL, &end.connection), 0);
	return end;
}

static void expect_failed(struct end end, int status)
{
	expect_event(end, SHUNT_EVENT_CONNECTED, status);
	assert_string_not_equal(shunt_reason(end.connection), "");
	assert_true(send_numbered(end, 0, 1, 0) < 0);
	expect_no_event(end.endpoint);
	shunt_disconnect(end.connection);
}

static void a_port_is_held_until_close(void)
{
	shunt_endpoint *first = open_endpoint(), *second;
	int port = port_in(shunt_uri(first));
	assert_string_equal(shunt_uri(first), uri_of(test_host(), port));
	assert_gives(shunt_open(shunt_uri(first), &second), -EADDRINUSE);
	expect_reachable(first, shunt_uri(first));
	shunt_close(first);
	assert_gives(shunt_open(uri_of(test_host(), port), &second), 0);
	expect_reachable(second, uri_of(test_host(), port));
}

static void no_host_listens_on_every_address(void)
{
	const char *const uris[] = { NULL, "shunt://", "shunt://:0" };
	for (size_t i = 0; i < COUNT_OF(uris); i++) {
		shunt_endpoint *server;
		assert_gives(shunt_open(uris[i], &server), 0);
		expect_reachable(server, uri_of(test_host(), port_in(shunt_uri(server))));
	}
}

static void an_ipv6_host_goes_in_brackets(void)
{
	skip_without_ipv6_loopback();
	shunt_endpoint *server;
	assert_gives(shunt_open("shunt://[::1]", &server), 0);
	assert_string_equal(shunt_uri(server), uri_of("::1", port_in(shunt_uri(server))));
	expect_reachable(server, shunt_uri(server));
}

static void a_host_may_be_a_name(void)
{
	if (strcmp(test_host(), "127.0.0.1") != 0)
		skip_by_design("only the loopback address has a name that every host knows");
	shunt_endpoint *server;
	assert_gives(shunt_open("shunt://localhost", &server), 0);
	expect_reachable(server, uri_of("localhost", port_in(shunt_uri(server))));
}

static void a_malformed_uri_is_invalid(void)
{
	const char *const uris[] = {
		"",
		"127.0.0.1:1",
		"http://127.0.0.1:1",
		"shunt://127.0.0.1:65536",
		"shunt://127.0.0.1:-1",
		"shunt://127.0.0.1:1x",
		"shunt://[::1:1",
		"shunt://[::1]1",
	};
	struct end end = { .endpoint = open_endpoint() };
	for (size_t i = 0; i < COUNT_OF(uris); i++) {
		shunt_endpoint *other;
		if (shunt_open(uris[i], &other) != -EINVAL ||
		    shunt_connect(end.endpoint, uris[i], NULL, 0, 0, 0, NULL, &end.connection) != -EINVAL)
			fail_msg("'%s' did not give EINVAL", uris[i]);
	}
	expect_no_event(end.endpoint);
}

static void a_request_carries_the_payload_and_flags(int size)
{
	struct ends ends = { .client.endpoint = open_endpoint(), .server.endpoint = open_endpoint() };
	uint8_t payload[SHUNT_PAYLOAD_MAX];
	memcpy(payload, pattern_at(0), sizeof payload);
	assert_gives(shunt_connect(ends.client.endpoint, shunt_uri(ends.server.endpoint), payload, size,
	                           SHUNT_UNORDERED, -1, NULL, &ends.client.connection),
	             0);
	memset(payload, 0, sizeof payload);
	struct shunt_event *request = hold_event(ends.server.endpoint, SHUNT_EVENT_REQUEST);
	assert_gives(shunt_accept(request->connection, NULL), 0);
	expect_connected(ends.client);
	assert_int_equal(request->value, SHUNT_UNORDERED);
	assert_int_equal(request->size, size);
	assert_int_equal((uintptr_t)request->data % 8, 0);
	check_pattern(request->data, 0, size);
	assert_int_equal(((const char *)request->data)[size], 0);
	shunt_release(request);
}

static void a_wrong_request_does_nothing(void)
{
	enum { UNKNOWN_FLAG = 1 << 20 };
	shunt_endpoint *endpoint = open_endpoint();
	shunt_connection *connection;
	const char *uri = shunt_uri(endpoint);
	assert_gives(shunt_connect(endpoint, uri, pattern_at(0), SHUNT_PAYLOAD_MAX + 1, 0, -1, NULL, &connection),
	             -EMSGSIZE);
	assert_gives(shunt_connect(endpoint, uri, NULL, 0, UNKNOWN_FLAG, -1, NULL, &connection), -EINVAL);
	expect_no_event(endpoint);
}

static void events_carry_their_connections_context(void)
{
	struct end client = { .endpoint = open_endpoint() }, server = { .endpoint = open_endpoint() };
	assert_gives(
		shunt_connect(client.endpoint, shunt_uri(server.endpoint), NULL, 0, 0, -1, tag(1), &client.connection),
		0);
	server.connection = take_event(server.endpoint, SHUNT_EVENT_REQUEST).connection;
	assert_gives(shunt_accept(server.connection, tag(2)), 0);
	assert_ptr_equal(expect_event(client, SHUNT_EVENT_CONNECTED, 0).context, tag(1));
	assert_ptr_equal(expect_event(server, SHUNT_EVENT_CONNECTED, 0).context, tag(2));
	assert_string_not_equal(shunt_reason(client.connection), "");
	assert_string_not_equal(shunt_reason(server.connection), "");
	assert_gives(send_numbered(client, 0, 1, SHUNT_WAIT), 0);
	assert_ptr_equal(expect_event(server, SHUNT_EVENT_MESSAGE, 0).context, tag(2));
	shunt_disconnect(server.connection);
	assert_ptr_equal(expect_event(client, SHUNT_EVENT_CLOSED, 0).context, tag(1));
}

static void nothing_passes_until_the_accept(void)
{
	struct ends ends = { .server.endpoint = open_endpoint() };
	ends.client = start_connect(open_endpoint(), shunt_uri(ends.server.endpoint), ORDERED);
	ends.server.connection = take_event(ends.server.endpoint, SHUNT_EVENT_REQUEST).connection;
	assert_gives(send_numbered(ends.client, 0, 1, 0), -ENOTCONN);
	assert_gives(send_numbered(ends.server, 0, 1, 0), -ENOTCONN);
	assert_gives(shunt_accept(ends.client.connection, NULL), -EINVAL);
	expect_no_event(ends.client.endpoint);
	assert_gives(shunt_accept(ends.server.connection, NULL), 0);
	expect_connected(ends.client);
	expect_connected(ends.server);
	assert_gives(shunt_accept(ends.server.connection, NULL), -EINVAL);
	assert_gives(shunt_reject(ends.server.connection), -EINVAL);
	expect_talking(ends);
}

static void a_rejected_request_is_refused(void)
{
	shunt_endpoint *server = open_endpoint();
	struct end client = start_connect(open_endpoint(), shunt_uri(server), ORDERED);
	assert_gives(shunt_reject(take_event(server, SHUNT_EVENT_REQUEST).connection), 0);
	expect_failed(client, -ECONNREFUSED);
	expect_talking(join_endpoints(client.endpoint, server, ORDERED));
}

static void a_port_with_no_listener_refuses(void)
{
	struct end client = start_connect(open_endpoint(),
	                                  uri_of(test_host(), port_of(bind_to(new_socket(), test_host()))), ORDERED);
	assert_string_equal(shunt_path(client.connection), "");
	expect_failed(client, -ECONNREFUSED);
}

static void an_unanswered_request_times_out(void)
{
	shunt_endpoint *server = open_endpoint();
	int64_t start = now_ms();
	expect_failed(connect_briefly(shunt_uri(server)), -ETIMEDOUT);
	expect_moment_passed(start);
}

static void a_silent_tcp_server_times_out(void)
{
	struct address address;
	plain_listener(&address);
	expect_failed(connect_briefly(uri_of(test_host(), port_of(address))), -ETIMEDOUT);
}

static void an_rsocket_is_not_an_endpoint(void)
{
	struct end client =
		start_connect(open_endpoint(), uri_of(test_host(), port_of(local_address(new_listener()))), ORDERED);
	assert_true(take_event(client.endpoint, SHUNT_EVENT_CONNECTED).status < 0);
	assert_int_equal(try_connect(new_socket(), parse_address(test_host(), port_in(shunt_uri(client.endpoint)))),
	                 -1);
	expect_no_event(client.endpoint);
}

static void foreign_clients_hold_up_nobody(void)
{
	shunt_endpoint *server = open_endpoint();
	struct address address = parse_address(test_host(), port_in(shunt_uri(server)));
	plain_client(address);
	assert_ok(write(plain_client(address), pattern_at(0), KIB));
	expect_reachable(server, shunt_uri(server));
	expect_no_event(server);
}

static void accepting_a_client_that_has_left_ends_the_connection(void)
{
	shunt_endpoint *endpoint = open_endpoint();
	struct end client = start_connect(open_endpoint(), shunt_uri(endpoint), ORDERED);
	shunt_connection *connection = take_event(endpoint, SHUNT_EVENT_REQUEST).connection;
	shunt_disconnect(client.connection);
	expect_no_event(client.endpoint);
	assert_gives(shunt_accept(connection, NULL), 0);
	if (take_event(endpoint, SHUNT_EVENT_CONNECTED).status == 0)
		take_event(endpoint, SHUNT_EVENT_CLOSED);
	expect_no_event(endpoint);
}

static void many_requests_wait_at_once(void)
{
	size_t count = scaled(100, 400);
	shunt_endpoint *client = open_endpoint(), *server = open_endpoint();
	for (size_t i = 0; i < count; i++)
		start_connect(client, shunt_uri(server), ORDERED);
	for (size_t i = 0; i < count; i++)
		assert_gives(shunt_reject(take_event(server, SHUNT_EVENT_REQUEST).connection), 0);
	for (size_t i = 0; i < count; i++)
		assert_gives(take_event(client, SHUNT_EVENT_CONNECTED).status, -ECONNREFUSED);
}

static void an_endpoint_connects_to_itself(void)
{
	shunt_endpoint *endpoint = open_endpoint();
	struct ends ends = { start_connect(endpoint, shunt_uri(endpoint), ORDERED), { .endpoint = endpoint } };
	ends.server.connection = take_event(endpoint, SHUNT_EVENT_REQUEST).connection;
	assert_gives(shunt_accept(ends.server.connection, NULL), 0);
	for (int side = 0; side < 2; side++)
		assert_gives(take_event(endpoint, SHUNT_EVENT_CONNECTED).status, 0);
	expect_talking(ends);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_port_is_held_until_close),
		CASE(no_host_listens_on_every_address),
		CASE(an_ipv6_host_goes_in_brackets),
		CASE(a_host_may_be_a_name),
		CASE(a_malformed_uri_is_invalid),
		CASE_WITH(a_request_carries_the_payload_and_flags, 0),
		CASE_WITH(a_request_carries_the_payload_and_flags, 1),
		CASE_WITH(a_request_carries_the_payload_and_flags, SHUNT_PAYLOAD_MAX),
		CASE(a_wrong_request_does_nothing),
		CASE(events_carry_their_connections_context),
		CASE(nothing_passes_until_the_accept),
		CASE(a_rejected_request_is_refused),
		CASE(a_port_with_no_listener_refuses),
		CASE(an_unanswered_request_times_out),
		CASE(a_silent_tcp_server_times_out),
		CASE(an_rsocket_is_not_an_endpoint),
		CASE(foreign_clients_hold_up_nobody),
		CASE(accepting_a_client_that_has_left_ends_the_connection),
		CASE(many_requests_wait_at_once),
		CASE(an_endpoint_connects_to_itself),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
