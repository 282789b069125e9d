/* The OS handle, and endpoints that threads share. */
#include "support/ends.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/select.h>

enum { THREADS = 3 };

static bool becomes_readable(cci_os_handle_t handle, int limit_ms)
{
	struct timeval limit = { limit_ms / 1000, limit_ms % 1000 * 1000 };
	fd_set set;
	assert_in_range(handle, 3, FD_SETSIZE - 1);
	FD_ZERO(&set);
	FD_SET(handle, &set);
	return assert_ok(select(handle + 1, &set, NULL, NULL, &limit)) == 1;
}

/* As CCI's programs do: a select before every single fetch. */
static cci_event_t *select_event(cci_endpoint_t *endpoint, cci_os_handle_t handle, cci_event_type_t type)
{
	cci_event_t *event;
	int64_t began = now_ms();
	do
		assert_true(becomes_readable(handle, wait_limit_ms()) && now_ms() - began < wait_limit_ms());
	while (cci_get_event(endpoint, &event) == CCI_EAGAIN);
	assert_int_equal(event->type, type);
	return event;
}

static bool rests(cci_endpoint_t *endpoint, cci_os_handle_t handle)
{
	cci_event_t *event;
	assert_status(cci_get_event(endpoint, &event), CCI_EAGAIN);
	return !becomes_readable(handle, MOMENT_MS);
}

static void select_sees_every_event_and_then_rests(void)
{
	enum { MESSAGES = 5 };
	cci_endpoint_t *client = new_endpoint(), *server;
	cci_os_handle_t handle;
	assert_success(cci_create_endpoint(NULL, 0, &server, &handle));
	assert_true(is_close_on_exec(handle));
	assert_success(cci_arm_os_handle(server, 0));
	start_connect(client, uri_of(server).text, CCI_CONN_ATTR_RO);
	assert_success(cci_accept(select_event(server, handle, CCI_EVENT_CONNECT_REQUEST), NULL));
	cci_connection_t *accepted = select_event(server, handle, CCI_EVENT_ACCEPT)->accept.connection;
	struct end connected = finish_connect(client);
	eventually(rests(server, handle));

	for (int i = 0; i < MESSAGES; i++)
		assert_success(cci_send(connected.connection, pattern_at(i), 8, NULL, CCI_FLAG_SILENT));
	for (int i = 0; i < MESSAGES; i++)
		check_pattern(select_event(server, handle, CCI_EVENT_RECV)->recv.ptr, i, 8);
	eventually(rests(server, handle));

	assert_success(cci_send(accepted, "x", 1, NULL, 0));
	select_event(server, handle, CCI_EVENT_SEND);
	assert_success(cci_disconnect(connected.connection));
	eventually(rests(server, handle));
}

static void select_wakes_for_a_time_out_and_a_keepalive(void)
{
	struct timeval timeout = { .tv_usec = MOMENT_MS * 1000 };
	cci_endpoint_t *server = new_endpoint(), *client;
	cci_os_handle_t handle;
	assert_success(cci_create_endpoint(NULL, 0, &client, &handle));
	struct ends ends = join_ends(client, server, CCI_CONN_ATTR_RO);
	assert_success(cci_connect(client, uri_of(server).text, NULL, 0, CCI_CONN_ATTR_RO, NULL, 0, &timeout));
	assert_status(select_event(client, handle, CCI_EVENT_CONNECT)->connect.status, CCI_ETIMEDOUT);
	set_number(ends.client.connection, CCI_OPT_CONN_KEEPALIVE_TIMEOUT, UINT32_MAX);
	eventually(rests(client, handle));
	assert_success(cci_destroy_endpoint(server));
	select_event(client, handle, CCI_EVENT_KEEPALIVE_TIMEDOUT);
	assert_success(cci_destroy_endpoint(client));
	assert_fails(fcntl(handle, F_GETFD), EBADF);
}

static struct ends shared;

static long send_numbers(int thread)
{
	for (int i = 0; i < scaled(300, 10000); i++)
		assert_success(cci_send(shared.client.connection, (int[]){ thread, i }, 2 * sizeof i, NULL,
		                        CCI_FLAG_BLOCKING));
	return 0;
}

static void select_sees_each_threads_blocking_sends_in_order(void)
{
	struct task *tasks[THREADS];
	int next[THREADS] = { 0 };
	cci_endpoint_t *client = new_endpoint(), *server;
	cci_os_handle_t handle;
	assert_success(cci_create_endpoint(NULL, 0, &server, &handle));
	shared = join_ends(client, server, CCI_CONN_ATTR_RO);
	for (int i = 0; i < THREADS; i++)
		tasks[i] = start_task(send_numbers, i);
	for (int i = 0; i < THREADS * scaled(300, 10000); i++) {
		cci_event_t *event = select_event(server, handle, CCI_EVENT_RECV);
		const int *words = event->recv.ptr;
		assert_in_range(words[0], 0, THREADS - 1);
		assert_int_equal(words[1], next[words[0]]++);
		assert_success(cci_return_event(event));
	}
	for (int i = 0; i < THREADS; i++)
		finish_task(tasks[i]);
	expect_no_event(client);
}

/* One endpoint connects to itself, so every thread meets every kind of event, of its own and of the others. */
static struct {
	cci_endpoint_t *endpoint;
	int connections;
	atomic_int started, received, completed;
} workers;

static void check_path_and_send(cci_connection_t *connection)
{
	assert_string_equal(cci_shunt_path(connection), test_path());
	assert_success(cci_send(connection, "hello", 5, connection, 0));
}

static void handle_event(cci_event_t *event)
{
	switch (event->type) {
	case CCI_EVENT_CONNECT_REQUEST:
		assert_success(cci_accept(event, NULL));
		break;
	case CCI_EVENT_CONNECT:
		check_path_and_send(event->connect.connection);
		break;
	case CCI_EVENT_ACCEPT:
		assert_success(event->accept.status);
		break;
	case CCI_EVENT_RECV:
		assert_string_equal(event->recv.ptr, "hello");
		assert_success(cci_disconnect(event->recv.connection));
		workers.received++;
		break;
	default:
		assert_int_equal(event->type, CCI_EVENT_SEND);
		assert_ptr_equal(event->send.connection, event->send.context);
		assert_success(cci_disconnect(event->send.connection));
		workers.completed++;
	}
	assert_success(cci_return_event(event));
}

static long run_worker(int unused)
{
	struct uri uri = uri_of(workers.endpoint);
	cci_event_t *event;
	(void)unused;
	while (workers.received < workers.connections || workers.completed < workers.connections) {
		int started = workers.started;
		if (cci_get_event(workers.endpoint, &event) == CCI_SUCCESS)
			handle_event(event);
		else if (started < workers.connections && started - workers.completed < 2 * THREADS &&
		         atomic_compare_exchange_strong(&workers.started, &started, started + 1))
			start_connect(workers.endpoint, uri.text, CCI_CONN_ATTR_RO);
		else
			sched_yield();
	}
	return 0;
}

static void threads_connect_send_and_disconnect_on_one_endpoint(void)
{
	struct task *tasks[THREADS];
	workers.endpoint = new_endpoint();
	workers.connections = scaled(200, 5000);
	for (int i = 0; i < THREADS; i++)
		tasks[i] = start_task(run_worker, i);
	for (int i = 0; i < THREADS; i++)
		finish_task(tasks[i]);
	assert_int_equal(workers.received, workers.connections);
	assert_int_equal(workers.completed, workers.connections);
	expect_no_event(workers.endpoint);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(select_sees_every_event_and_then_rests),
		CASE(select_wakes_for_a_time_out_and_a_keepalive),
		CASE(select_sees_each_threads_blocking_sends_in_order),
		CASE(threads_connect_send_and_disconnect_on_one_endpoint),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
