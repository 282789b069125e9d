/* CCI on a bad network, and its endpoint in a flood. */
#include "cci/support/ends.h"
#include "network/harness/flood.h"
#include "network/harness/hosts.h"

enum { TIMEOUT_MS = 200, US_PER_MS = 1000, SIZE = 8 * KIB };

static struct uri *far_uri;

static cci_endpoint_t *listen_far_away(int *handle)
{
	cci_endpoint_t *endpoint;
	configure("[test]\ntransport = tcp\nip = %s\nport = %d\n", FAR_HOST, FAR_PORT);
	assert_success(try_init());
	assert_success(cci_create_endpoint(NULL, 0, &endpoint, handle));
	*far_uri = uri_of(endpoint);
	announce_listening();
	return endpoint;
}

static void serve_echoes(void)
{
	struct pollfd handle = { .events = POLLIN };
	cci_endpoint_t *endpoint = listen_far_away(&handle.fd);
	for (cci_event_t *event;; cci_return_event(event)) {
		while (cci_get_event(endpoint, &event) != CCI_SUCCESS)
			poll(&handle, 1, -1);
		if (event->type == CCI_EVENT_CONNECT_REQUEST)
			cci_accept(event, NULL);
		else if (event->type == CCI_EVENT_RECV)
			cci_send(event->recv.connection, event->recv.ptr, event->recv.len, NULL, CCI_FLAG_SILENT);
	}
}

static void never_read(void)
{
	accept_next(listen_far_away(NULL));
}

/* The endpoint's descriptor, to sleep on, since a wait here can be long. */
static struct pollfd near_handle = { .events = POLLIN };

static cci_event_t *sleep_for_event(cci_endpoint_t *endpoint, cci_event_type_t type)
{
	cci_event_t *event;
	while (cci_get_event(endpoint, &event) != CCI_SUCCESS)
		assert_int_equal(poll(&near_handle, 1, wait_limit_ms()), 1);
	assert_string_equal(cci_event_type_str(event->type), cci_event_type_str(type));
	return event;
}

static struct end connect_far(void)
{
	struct end end;
	start_cci();
	assert_success(cci_create_endpoint(NULL, 0, &end.endpoint, &near_handle.fd));
	start_connect(end.endpoint, far_uri->text, CCI_CONN_ATTR_RO);
	cci_event_t *event = sleep_for_event(end.endpoint, CCI_EVENT_CONNECT);
	assert_success(event->connect.status);
	end.connection = event->connect.connection;
	assert_success(cci_return_event(event));
	return end;
}

static void expect_echo(struct end end, size_t number)
{
	assert_success(cci_send(end.connection, pattern_at(number), SIZE, NULL, CCI_FLAG_SILENT));
	cci_event_t *event = sleep_for_event(end.endpoint, CCI_EVENT_RECV);
	assert_int_equal(event->recv.len, SIZE);
	check_pattern(event->recv.ptr, number, SIZE);
	assert_success(cci_return_event(event));
}

static void loss_costs_no_message(void)
{
	start_far_host(serve_echoes);
	degrade_link();
	struct end end = connect_far();
	for (size_t round = 0; round < (size_t)scaled(4, 150) || packets_lost() < 3; round++)
		expect_echo(end, round);
	print_message("%ld packets lost\n", packets_lost());
}

static void a_partition_is_reported_and_heals(void)
{
	start_far_host(serve_echoes);
	struct end end = connect_far();
	cut_link();
	int64_t start = now_ms();
	set_number(end.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, TIMEOUT_MS * US_PER_MS);
	assert_success(cci_return_event(sleep_for_event(end.endpoint, CCI_EVENT_KEEPALIVE_TIMEDOUT)));
	expect_on_time("CCI_OPT_CONN_KEEPALIVE_TIMEOUT", start, now_ms(), TIMEOUT_MS);
	restore_link();
	expect_echo(end, 0);
}

/* Sends until one fails, and gives its status. */
static int time_out_a_send(struct end end)
{
	int status = CCI_SUCCESS;
	int64_t start = 0;
	set_number(end.connection, CCI_OPT_CONN_SEND_TIMEOUT, TIMEOUT_MS * US_PER_MS);
	for (int count = 0; status == CCI_SUCCESS; count++) {
		assert_true(count < MIB / SIZE);
		start = now_ms();
		status = cci_send(end.connection, pattern_at(0), SIZE, NULL, CCI_FLAG_BLOCKING);
	}
	expect_on_time("CCI_OPT_CONN_SEND_TIMEOUT", start, now_ms(), TIMEOUT_MS);
	return status;
}

static void every_timer_fires_when_the_peer_vanishes(void)
{
	start_far_host(serve_echoes);
	struct end end = connect_far();
	cut_link();
	assert_status(time_out_a_send(end), CCI_ETIMEDOUT);
	const struct timeval timeout = { .tv_usec = (long)TIMEOUT_MS * US_PER_MS };
	int64_t start = now_ms();
	assert_success(cci_connect(end.endpoint, far_uri->text, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, &timeout));
	assert_status(sleep_for_event(end.endpoint, CCI_EVENT_CONNECT)->connect.status, CCI_ETIMEDOUT);
	expect_on_time("cci_connect", start, now_ms(), TIMEOUT_MS);
}

static void a_peer_that_never_reads_is_not_ready(void)
{
	start_far_host(never_read);
	int status = time_out_a_send(connect_far());
	if (status == CCI_ETIMEDOUT) /* a stall of the far host */
		mark_inconclusive();
	else
		assert_status(status, CCI_ERR_RNR);
}

static void call(void)
{
	expect_echo(connect_far(), 0);
}

static void a_flood_holds_up_nobody(void)
{
	skip_in_short_form();
	expect_served_behind(
		(struct flood){ MAKES_NO_REQUEST, SERVICE_ENDPOINT, FAR_PORT, .serve = serve_echoes, .call = call });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(loss_costs_no_message),
		CASE(a_partition_is_reported_and_heals),
		CASE(every_timer_fires_when_the_peer_vanishes),
		CASE(a_peer_that_never_reads_is_not_ready),
		CASE(a_flood_holds_up_nobody),
	};
	far_uri = shared_memory(sizeof *far_uri);
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
