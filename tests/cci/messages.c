/* Sends, their flags, and what limits them. */
#include "support/ends.h"

static void pass_pattern(struct ends ends, uint32_t size)
{
	assert_success(cci_send(ends.client.connection, pattern_at(size), size, CONTEXT(size), 0));
	expect_message(ends.server, pattern_at(size), size);
	expect_completion(ends.client, CONTEXT(size), CCI_SUCCESS);
}

static void every_size_arrives_whole(int attribute)
{
	struct ends ends = open_ends(attribute);
	for (uint32_t size = 1; size <= ends.client.connection->max_send_size; size *= 2) {
		pass_pattern(ends, size - 1);
		pass_pattern(ends, size);
	}
}

static void sendv_gathers_one_message(int attribute)
{
	struct ends ends = open_ends(attribute);
	const struct iovec pieces[] = { { "gath", 4 }, { NULL, 0 }, { "ered", 4 } };
	assert_success(cci_sendv(ends.client.connection, pieces, COUNT_OF(pieces), CONTEXT(1), 0));
	assert_success(cci_sendv(ends.client.connection, NULL, 0, NULL, CCI_FLAG_SILENT));
	expect_message(ends.server, "gathered", 8);
	expect_message(ends.server, "", 0);
	expect_completion(ends.client, CONTEXT(1), CCI_SUCCESS);
	expect_no_event(ends.client.endpoint);
}

static void a_wrong_send_fails_at_the_call(void)
{
	configure("[a]\ntransport = %s\nip = %s\nmss = 256\n", test_transport(), test_host());
	assert_success(try_init());
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	const struct iovec too_long[] = { { (void *)pattern_at(0), 256 }, { "x", 1 } };
	const struct iovec wrapping[] = { { "x", 1 }, { "x", SIZE_MAX } };
	assert_status(cci_send(NULL, "x", 1, NULL, 0), CCI_EINVAL);
	assert_status(cci_send(ends.client.connection, NULL, 1, NULL, 0), CCI_EINVAL);
	assert_status(cci_send(ends.client.connection, pattern_at(0), 257, NULL, 0), CCI_EMSGSIZE);
	assert_status(cci_sendv(ends.client.connection, too_long, 2, NULL, 0), CCI_EMSGSIZE);
	assert_status(cci_sendv(ends.client.connection, wrapping, 2, NULL, 0), CCI_EMSGSIZE);
	pass_pattern(ends, 256);
}

static void blocking_and_silent_sends_make_no_event(int attribute)
{
	static const int flags[] = { CCI_FLAG_BLOCKING, CCI_FLAG_SILENT, CCI_FLAG_BLOCKING | CCI_FLAG_SILENT };
	struct ends ends = open_ends(attribute);
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		assert_success(cci_send(ends.client.connection, pattern_at(i), 9, NULL, flags[i]));
		expect_message(ends.server, pattern_at(i), 9);
	}
	expect_no_event(ends.client.endpoint);
}

static void other_flags_leave_a_send_as_it_is(void)
{
	static const int flags[] = { CCI_FLAG_NO_COPY, CCI_FLAG_READ, CCI_FLAG_WRITE, CCI_FLAG_FENCE };
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	for (size_t i = 0; i < COUNT_OF(flags); i++)
		assert_success(cci_send(ends.client.connection, pattern_at(i), 9, CONTEXT(i), flags[i]));
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		expect_message(ends.server, pattern_at(i), 9);
		expect_completion(ends.client, CONTEXT(i), CCI_SUCCESS);
	}
}

static void sends_run_out_of_buffers_until_events_are_taken(void)
{
	enum { BUFFERS = 4 };
	cci_endpoint_t *client = new_endpoint();
	set_number(client, CCI_OPT_ENDPT_SEND_BUF_COUNT, BUFFERS);
	struct ends ends = join_ends(client, new_endpoint(), CCI_CONN_ATTR_RO);
	for (int i = 0; i < BUFFERS; i++)
		assert_success(cci_send(ends.client.connection, pattern_at(i), 8, CONTEXT(i), 0));
	assert_status(cci_send(ends.client.connection, "over", 4, NULL, 0), CCI_ENOBUFS);
	for (int i = 0; i < BUFFERS; i++) {
		expect_message(ends.server, pattern_at(i), 8);
		expect_completion(ends.client, CONTEXT(i), CCI_SUCCESS);
	}
	expect_ends_working(ends);
}

static void holding_every_buffer_stops_messages_and_loses_none(void)
{
	cci_endpoint_t *server = new_endpoint();
	cci_event_t *event;
	set_number(server, CCI_OPT_ENDPT_RECV_BUF_COUNT, 2);
	struct ends ends = join_ends(new_endpoint(), server, CCI_CONN_ATTR_RO);
	for (int i = 0; i < 3; i++)
		assert_success(cci_send(ends.client.connection, pattern_at(i), 8, NULL, 0));
	cci_event_t *first = await_event(server, CCI_EVENT_RECV), *second = await_event(server, CCI_EVENT_RECV);
	eventually(cci_get_event(server, &event) == CCI_ENOBUFS);
	assert_success(cci_return_event(second));
	expect_message(ends.server, pattern_at(2), 8);
	check_pattern(first->recv.ptr, 0, 8);
}

/* Gives how many were sent. */
static int send_until_refused(cci_connection_t *connection)
{
	int count = 0, status;
	while ((status = cci_send(connection, pattern_at(0), connection->max_send_size, CONTEXT(count), 0)) ==
	       CCI_SUCCESS)
		assert_true(++count < 10000);
	assert_true(count > 0 && status != CCI_EINVAL);
	return count;
}

/* Gives the first failure. Each completes once, in order. */
static cci_status_t await_completions(struct end end, int count)
{
	cci_status_t failure = CCI_SUCCESS;
	for (int i = 0; i < count; i++) {
		cci_event_t *event = await_event(end.endpoint, CCI_EVENT_SEND);
		assert_ptr_equal(event->send.context, CONTEXT(i));
		assert_ptr_equal(event->send.connection, end.connection);
		failure = failure ? failure : event->send.status;
		assert_success(cci_return_event(event));
	}
	expect_no_event(end.endpoint);
	return failure;
}

static void a_receiver_without_room_gives_rnr(int reliable_attribute)
{
	pid_t child;
	struct end end = connect_to_idle_child(reliable_attribute, &child);
	set_number(end.connection, CCI_OPT_CONN_SEND_TIMEOUT, 500000 * timeout_factor());
	assert_status(await_completions(end, send_until_refused(end.connection)), CCI_ERR_RNR);
	kill_child(child);
}

static void sends_to_a_killed_peer_each_complete_once(int reliable_attribute)
{
	pid_t child;
	struct end end = connect_to_idle_child(reliable_attribute, &child);
	stop_child(child);
	int count = send_until_refused(end.connection);
	kill_child(child);
	assert_status(await_completions(end, count), CCI_ERR_DISCONNECTED);
}

static void a_send_to_a_stopped_peer_times_out_even_if_silent(void)
{
	pid_t child;
	skip_unless_on("tcp"); /* a ring takes it without the peer's help */
	struct end end = connect_to_idle_child(CCI_CONN_ATTR_RU, &child);
	stop_child(child);
	set_number(end.connection, CCI_OPT_CONN_SEND_TIMEOUT, MOMENT_MS * 1000);
	assert_success(cci_send(end.connection, "x", 1, CONTEXT(1), CCI_FLAG_SILENT));
	expect_completion(end, CONTEXT(1), CCI_ETIMEDOUT);
	assert_status(cci_send(end.connection, "y", 1, NULL, CCI_FLAG_BLOCKING), CCI_ETIMEDOUT);
	continue_child(child);
	set_number(end.connection, CCI_OPT_CONN_SEND_TIMEOUT, 0);
	assert_success(cci_send(end.connection, "z", 1, NULL, CCI_FLAG_BLOCKING));
	expect_no_event(end.endpoint);
	kill_child(child);
}

static void sends_under_way_at_a_disconnect_each_complete_once(void)
{
	pid_t child;
	struct end end = connect_to_idle_child(CCI_CONN_ATTR_RO, &child);
	int count = send_until_refused(end.connection);
	assert_success(cci_disconnect(end.connection));
	assert_status(await_completions(end, count), CCI_ERR_DISCONNECTED);
	kill_child(child);
}

static void expect_null_event(cci_endpoint_t *endpoint, cci_status_t status)
{
	cci_event_t *event = CONTEXT(1);
	assert_status(cci_get_event(endpoint, &event), status);
	assert_null(event);
}

/* CCI's connect_test looks at the pointer, not at the status. */
static void a_fetch_that_gives_no_event_stores_null(void)
{
	struct ends ends = open_ends(CCI_CONN_ATTR_RO);
	expect_null_event(ends.server.endpoint, CCI_EAGAIN);
	set_number(ends.server.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, 1);
	for (int i = 0; i < 2; i++)
		assert_success(cci_send(ends.client.connection, "held", 4, NULL, CCI_FLAG_BLOCKING));
	cci_event_t *held = await_event(ends.server.endpoint, CCI_EVENT_RECV);
	expect_null_event(ends.server.endpoint, CCI_ENOBUFS);
	assert_success(cci_return_event(held));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_fetch_that_gives_no_event_stores_null),
		CASES_ON_EVERY_ATTRIBUTE(every_size_arrives_whole),
		CASES_ON_EVERY_ATTRIBUTE(sendv_gathers_one_message),
		CASE(a_wrong_send_fails_at_the_call),
		CASES_ON_EVERY_ATTRIBUTE(blocking_and_silent_sends_make_no_event),
		CASE(other_flags_leave_a_send_as_it_is),
		CASE(sends_run_out_of_buffers_until_events_are_taken),
		CASE(holding_every_buffer_stops_messages_and_loses_none),
		CASES_ON_RELIABLE(a_receiver_without_room_gives_rnr),
		CASES_ON_RELIABLE(sends_to_a_killed_peer_each_complete_once),
		CASE(a_send_to_a_stopped_peer_times_out_even_if_silent),
		CASE(sends_under_way_at_a_disconnect_each_complete_once),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
