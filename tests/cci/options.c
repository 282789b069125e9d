/* Options, with the keepalives that they turn on. */
#include "support/ends.h"

/* A long keepalive never runs out in a test, so an event under one comes from the peer's end alone. */
enum { BRIEF_US = 20000, LONG_US = 1800 * 1000000 };

static void endpoint_options_read_back(void)
{
	cci_endpoint_t *endpoint = new_endpoint();
	assert_int_equal(get_number(endpoint, CCI_OPT_ENDPT_SEND_TIMEOUT), 0);
	assert_int_equal(get_number(endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT), 0);
	assert_int_equal(get_number(endpoint, CCI_OPT_ENDPT_SEND_BUF_COUNT), 16384);
	assert_int_equal(get_number(endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT), 16384);
	for (int name = CCI_OPT_ENDPT_SEND_TIMEOUT; name <= CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT; name++)
		set_number(endpoint, name, 100 + name);
	for (int name = CCI_OPT_ENDPT_SEND_TIMEOUT; name <= CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT; name++)
		assert_int_equal(get_number(endpoint, name), 100 + name);
}

static void rma_needs_no_alignment(void)
{
	cci_alignment_t alignment, none = { 0 };
	memset(&alignment, 1, sizeof alignment);
	assert_success(cci_get_opt(new_endpoint(), CCI_OPT_ENDPT_RMA_ALIGN, &alignment));
	assert_memory_equal(&alignment, &none, sizeof none);
}

static void wrong_options_are_refused(void)
{
	cci_endpoint_t *endpoint = new_endpoint();
	uint32_t zero = 0;
	assert_status(cci_set_opt(endpoint, CCI_OPT_ENDPT_URI, "tcp://127.0.0.1:1"), CCI_EINVAL);
	assert_status(cci_set_opt(endpoint, CCI_OPT_ENDPT_RMA_ALIGN, &(cci_alignment_t){ 0 }), CCI_EINVAL);
	assert_status(cci_set_opt(endpoint, CCI_OPT_ENDPT_SEND_BUF_COUNT, &zero), CCI_EINVAL);
	assert_status(cci_set_opt(endpoint, 8, &zero), CCI_EINVAL);
	assert_status(cci_get_opt(endpoint, 8, &zero), CCI_EINVAL);
	assert_status(cci_get_opt(NULL, CCI_OPT_CONN_SEND_TIMEOUT, &zero), CCI_EINVAL);
	assert_status(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, NULL), CCI_EINVAL);
}

static void a_send_timeout_reaches_later_connections_and_a_keepalive_all(void)
{
	struct ends earlier = open_ends(CCI_CONN_ATTR_RO);
	cci_endpoint_t *client = earlier.client.endpoint;
	set_number(client, CCI_OPT_ENDPT_SEND_TIMEOUT, LONG_US);
	set_number(client, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, LONG_US + 1);
	cci_connection_t *later = join_ends(client, earlier.server.endpoint, CCI_CONN_ATTR_RU).client.connection;
	assert_int_equal(get_number(earlier.client.connection, CCI_OPT_CONN_SEND_TIMEOUT), 0);
	assert_int_equal(get_number(earlier.client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), LONG_US + 1);
	assert_int_equal(get_number(later, CCI_OPT_CONN_SEND_TIMEOUT), LONG_US);
	assert_int_equal(get_number(later, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), LONG_US + 1);
	set_number(later, CCI_OPT_CONN_SEND_TIMEOUT, 5);
	assert_int_equal(get_number(client, CCI_OPT_ENDPT_SEND_TIMEOUT), LONG_US);
}

static void expect_one_keepalive_event(struct end end)
{
	cci_event_t *event = await_event(end.endpoint, CCI_EVENT_KEEPALIVE_TIMEDOUT);
	assert_ptr_equal(event->keepalive.connection, end.connection);
	assert_success(cci_return_event(event));
	assert_int_equal(get_number(end.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), 0);
	expect_no_event(end.endpoint);
}

static void a_silent_peer_fails_the_keepalive_once_and_stays_connected(int reliable_attribute)
{
	pid_t child;
	struct end end = connect_to_idle_child(reliable_attribute, &child);
	stop_child(child);
	set_number(end.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, BRIEF_US);
	expect_one_keepalive_event(end);
	continue_child(child);
	assert_success(cci_send(end.connection, "back", 4, NULL, CCI_FLAG_BLOCKING));
	kill_child(child);
	expect_no_event(end.endpoint);
}

static void a_killed_peer_fails_the_keepalive(void)
{
	pid_t child;
	struct end end = connect_to_idle_child(CCI_CONN_ATTR_RO, &child);
	set_number(end.endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, LONG_US);
	kill_child(child);
	expect_one_keepalive_event(end);
}

static void a_peer_that_disconnects_fails_the_keepalive(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_RU);
	set_number(ends.server.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, LONG_US);
	assert_success(cci_disconnect(ends.client.connection));
	expect_one_keepalive_event(ends.server);
}

static void an_unreliable_connection_has_no_keepalive(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_UU);
	uint32_t interval = BRIEF_US;
	assert_status(cci_set_opt(ends.client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, &interval), CCI_EINVAL);
	set_number(ends.client.endpoint, CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, BRIEF_US);
	assert_int_equal(get_number(ends.client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT), 0);
	assert_success(cci_disconnect(ends.server.connection));
	expect_no_event(ends.client.endpoint);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(endpoint_options_read_back),
		CASE(rma_needs_no_alignment),
		CASE(wrong_options_are_refused),
		CASE(a_send_timeout_reaches_later_connections_and_a_keepalive_all),
		CASES_ON_RELIABLE(a_silent_peer_fails_the_keepalive_once_and_stays_connected),
		CASE(a_killed_peer_fails_the_keepalive),
		CASE(a_peer_that_disconnects_fails_the_keepalive),
		CASE(an_unreliable_connection_has_no_keepalive),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
