/* Requests, their answers, and the end of a connection. */
#include "support/ends.h"

static void expect_connection(cci_connection_t *connection, cci_endpoint_t *endpoint, int attribute, void *context)
{
	assert_ptr_equal(connection->endpoint, endpoint);
	assert_int_equal(connection->attribute, attribute);
	assert_ptr_equal(connection->context, context);
	assert_int_equal(connection->max_send_size, endpoint->device->max_send_size);
}

static void a_request_carries_payload_attribute_and_contexts(int attribute)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	char payload[CCI_CONN_REQ_LEN];
	memcpy(payload, pattern_at(0), sizeof payload);
	assert_success(
		cci_connect(client, uri_of(server).text, payload, sizeof payload, attribute, CONTEXT(1), 0, NULL));
	memset(payload, 0, sizeof payload);

	cci_event_t *request = await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_int_equal(request->request.attribute, attribute);
	assert_int_equal(request->request.data_len, sizeof payload);
	check_pattern(request->request.data_ptr, 0, sizeof payload);
	assert_success(cci_accept(request, CONTEXT(2)));

	cci_event_t *accepted = await_event(server, CCI_EVENT_ACCEPT),
		    *connected = await_event(client, CCI_EVENT_CONNECT);
	assert_ptr_equal(connected->connect.context, CONTEXT(1));
	assert_ptr_equal(accepted->accept.context, CONTEXT(2));
	expect_connection(connected->connect.connection, client, attribute, CONTEXT(1));
	expect_connection(accepted->accept.connection, server, attribute, CONTEXT(2));
	assert_string_equal(cci_shunt_path(connected->connect.connection), test_path());
}

static void a_rejected_connect_is_refused(int attribute)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	assert_success(cci_connect(client, uri_of(server).text, NULL, 0, attribute, CONTEXT(3), 0, NULL));
	cci_event_t *request = await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_success(cci_reject(request));
	assert_status(cci_accept(request, NULL), CCI_EINVAL);
	assert_success(cci_return_event(request));
	assert_status(await_failed_connect(client, CONTEXT(3)), CCI_ECONNREFUSED);
	expect_no_event(server);
	expect_no_event(client);
}

static void a_request_takes_exactly_one_answer(void)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	start_connect(client, uri_of(server).text, CCI_CONN_ATTR_RO);
	cci_event_t *request = await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_status(cci_return_event(request), CCI_EINVAL);
	assert_success(cci_accept(request, NULL));
	assert_status(cci_accept(request, NULL), CCI_EINVAL);
	assert_status(cci_reject(request), CCI_EINVAL);
	assert_success(cci_return_event(request));
	assert_status(cci_accept(await_event(server, CCI_EVENT_ACCEPT), NULL), CCI_EINVAL);
	finish_connect(client);
}

static void an_unanswered_connect_times_out(void)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	struct timeval timeout = { .tv_usec = MOMENT_MS * 1000 };
	int64_t start = now_ms();
	assert_success(cci_connect(client, uri_of(server).text, NULL, 0, CCI_CONN_ATTR_RO, CONTEXT(4), 0, &timeout));
	assert_status(await_failed_connect(client, CONTEXT(4)), CCI_ETIMEDOUT);
	expect_moment_passed(start);
}

static void a_zero_or_endless_timeout_is_none(void)
{
	static const struct timeval timeouts[] = { { 0, 0 }, { INT64_MAX, 999999 }, { 4294968, 0 } };
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	for (size_t i = 0; i < COUNT_OF(timeouts); i++) {
		assert_success(
			cci_connect(client, uri_of(server).text, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, &timeouts[i]));
		expect_no_event(client);
		accept_next(server);
		finish_connect(client);
	}
}

static void a_request_can_be_accepted_after_its_peer_has_gone(void)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	start_connect(client, uri_of(server).text, CCI_CONN_ATTR_RO);
	cci_event_t *request = await_event(server, CCI_EVENT_CONNECT_REQUEST);
	assert_success(cci_destroy_endpoint(client));
	expect_no_event(server);
	assert_success(cci_accept(request, CONTEXT(5)));
	assert_success(cci_return_event(request));
	cci_event_t *accepted = await_event(server, CCI_EVENT_ACCEPT);
	assert_ptr_equal(accepted->accept.context, CONTEXT(5));
	assert_int_equal(accepted->accept.status == CCI_SUCCESS, accepted->accept.connection != NULL);
}

static void a_wrong_connect_fails_at_the_call(void)
{
	static const struct timeval negative = { -1, 0 };
	cci_endpoint_t *endpoint = new_endpoint();
	struct uri uri = uri_of(endpoint);
	assert_status(cci_connect(endpoint, uri.text, pattern_at(0), CCI_CONN_REQ_LEN + 1, 0, NULL, 0, NULL),
	              CCI_EINVAL);
	assert_status(cci_connect(endpoint, uri.text, NULL, 1, CCI_CONN_ATTR_RO, NULL, 0, NULL), CCI_EINVAL);
	assert_status(cci_connect(endpoint, uri.text, NULL, 0, 5, NULL, 0, NULL), CCI_EINVAL);
	assert_status(cci_connect(endpoint, uri.text, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, &negative), CCI_EINVAL);
	for (int multicast = CCI_CONN_ATTR_UU_MC_TX; multicast <= CCI_CONN_ATTR_UU_MC_RX; multicast++)
		assert_status(cci_connect(endpoint, uri.text, NULL, 0, multicast, NULL, 0, NULL),
		              CCI_ERR_NOT_IMPLEMENTED);
	expect_no_event(endpoint);
}

static void a_disconnect_shows_only_in_the_peers_sends(int reliable_attribute)
{
	struct ends ends = open_ends(reliable_attribute);
	assert_success(cci_disconnect(ends.server.connection));
	expect_no_event(ends.client.endpoint);
	eventually(cci_send(ends.client.connection, "x", 1, NULL, CCI_FLAG_BLOCKING) == CCI_ERR_DISCONNECTED);
	assert_success(cci_disconnect(ends.client.connection));
	expect_no_event(ends.server.endpoint);
}

static void events_outlive_their_connections_disconnect(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	cci_endpoint_t *client = ends.client.endpoint, *server = ends.server.endpoint;
	assert_success(cci_send(ends.client.connection, "held", 4, CONTEXT(6), 0));
	cci_event_t *held = await_event(server, CCI_EVENT_RECV);
	assert_success(cci_disconnect(ends.client.connection));
	assert_success(cci_disconnect(ends.server.connection));
	cci_event_t *late = await_event(client, CCI_EVENT_SEND);
	for (int i = 0; i < 8; i++)
		expect_ends_working(join_ends(client, server, CCI_CONN_ATTR_RU));
	assert_ptr_equal(late->send.connection, ends.client.connection);
	expect_connection(late->send.connection, client, CCI_CONN_ATTR_RO, NULL);
	expect_connection(held->recv.connection, server, CCI_CONN_ATTR_RO, NULL);
	assert_string_equal(held->recv.ptr, "held");
	assert_success(cci_return_event(held));
	assert_success(cci_return_event(late));
}

static void each_event_names_its_own_among_many_connections(void)
{
	struct ends all[40];
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	struct random random = random_start(0);
	for (size_t i = 0; i < COUNT_OF(all); i++)
		all[i] = join_ends(client, server, CCI_CONN_ATTR_RO);
	for (int round = 0; round < scaled(100, 2000); round++) {
		struct ends *replaced = &all[random_below(&random, COUNT_OF(all))];
		assert_success(cci_disconnect(replaced->client.connection));
		assert_success(cci_disconnect(replaced->server.connection));
		*replaced = join_ends(client, server, CCI_CONN_ATTR_RO);
		expect_ends_working(all[random_below(&random, COUNT_OF(all))]);
	}
}

static void a_connect_to_a_destroyed_endpoint_is_refused(void)
{
	cci_endpoint_t *client = new_endpoint(), *server = new_endpoint();
	struct uri uri = uri_of(server);
	assert_success(cci_destroy_endpoint(server));
	start_connect(client, uri.text, CCI_CONN_ATTR_RO);
	assert_status(await_failed_connect(client, NULL), CCI_ECONNREFUSED);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_ON_EVERY_ATTRIBUTE(a_request_carries_payload_attribute_and_contexts),
		CASES_ON_EVERY_ATTRIBUTE(a_rejected_connect_is_refused),
		CASE(a_request_takes_exactly_one_answer),
		CASE(an_unanswered_connect_times_out),
		CASE(a_zero_or_endless_timeout_is_none),
		CASE(a_request_can_be_accepted_after_its_peer_has_gone),
		CASE(a_wrong_connect_fails_at_the_call),
		CASES_ON_RELIABLE(a_disconnect_shows_only_in_the_peers_sends),
		CASE(events_outlive_their_connections_disconnect),
		CASE(each_event_names_its_own_among_many_connections),
		CASE(a_connect_to_a_destroyed_endpoint_is_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
