/* Listening, connecting and accepting. */
#include "support/suite.h"

#include <fcntl.h>

static void connect_and_send_finish_before_accept(void)
{
	int listener = new_listener(), client = connect_to(local_address(listener));
	send_text(client, "early");
	assert_ok(net.close(client));
	int server = accept_from(listener);
	expect_text(server, "early");
	expect_end(server);
}

static void accept_blocks_until_a_client_comes(void)
{
	int listener = new_listener();
	struct task *acceptor = start_blocked(accept_one, listener);
	int client = connect_to(local_address(listener));
	expect_working((struct pair){ client, assert_ok(finish_woken(acceptor)) });
}

static void a_listener_is_readable_while_a_client_waits(int kind)
{
	int listener = new_listener();
	set_nonblocking(listener, true);
	assert_fails(accept_one(listener), EAGAIN);
	struct task *waiter = start_input_wait(kind, listener);
	connect_to(local_address(listener));
	assert_int_equal(finish_woken(waiter), 1);
	assert_int_equal(wait_for_any(kind, &listener, 1, POLLIN, 0), 1);
	int server = accept_from(listener);
	assert_false(net.fcntl(server, F_GETFL) & O_NONBLOCK);
	assert_int_equal(wait_for_any(kind, &listener, 1, POLLIN, 0), 0);
	assert_fails(accept_one(listener), EAGAIN);
}

static void a_nonblocking_connect_ends_in_pollout(int kind)
{
	int listener = new_listener(), client = start_connecting(local_address(listener));
	assert_int_equal(wait_for_any(kind, &client, 1, POLLOUT, wait_limit_ms()), 1);
	assert_int_equal(events_now(client, POLLIN | POLLOUT), POLLOUT);
	assert_int_equal(finish_connecting(client), 0);
	send_text(client, "hello");
	expect_text(accept_from(listener), "hello");
}

static void a_nonblocking_connect_needs_no_further_call(void)
{
	int listener = new_listener(), client = start_connecting(local_address(listener));
	send_text(accept_from(listener), "hello");
	await_bytes(client, 5);
	expect_on_path(client);
}

/* Bound, so that nothing else can take the port, but not listening. */
static struct address refusing_address(void)
{
	return bind_to(new_socket(), test_host());
}

static void a_closed_port_refuses(void)
{
	assert_fails(try_connect(new_socket(), refusing_address()), ECONNREFUSED);
}

static void a_refusal_is_read_once_from_so_error(int kind)
{
	int client = start_connecting(refusing_address());
	assert_int_equal(wait_for_any(kind, &client, 1, POLLOUT, wait_limit_ms()), 1);
	assert_true(events_now(client, POLLOUT) & POLLERR);
	assert_int_equal(get_option(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	assert_int_equal(get_option(client, SOL_SOCKET, SO_ERROR), 0);
}

static void a_refused_socket_may_try_again(void)
{
	int client = new_socket();
	assert_fails(try_connect(client, refusing_address()), ECONNREFUSED);
	expect_working(join(client, new_listener()));
}

static void many_clients_may_connect_at_once(void)
{
	enum { CLIENTS = 64 };
	int listener = new_listener(), clients[CLIENTS];
	for (int i = 0; i < CLIENTS; i++)
		clients[i] = start_connecting(local_address(listener));
	for (int i = 0; i < CLIENTS; i++) {
		assert_int_equal(finish_connecting(clients[i]), 0);
		int port = port_of(local_address(clients[i]));
		assert_int_equal(net.send(clients[i], &port, sizeof port, 0), sizeof port);
	}
	for (int i = 0; i < CLIENTS; i++) {
		int server = accept_from(listener), port;
		assert_int_equal(net.recv(server, &port, sizeof port, MSG_WAITALL), sizeof port);
		assert_int_equal(port, port_of(peer_address(server)));
	}
}

static void abandoned_connects_do_not_harm_the_listener(void)
{
	int listener = new_listener();
	for (int i = 0; i < 32; i++)
		assert_ok(net.close(start_connecting(local_address(listener))));
	int client = connect_to(local_address(listener));
	send_text(client, "x");
	/* Any of the closed clients may have got far enough to be accepted, but sent nothing. */
	int accepted = 1;
	while (receive_byte(accept_from(listener)) != 1)
		accepted++;
	assert_in_range(accepted, 1, 33);
}

static void closing_a_listener_ends_only_the_unaccepted(void)
{
	int listener = new_listener();
	struct pair accepted = join(new_socket(), listener);
	int waiting = connect_to(local_address(listener));
	await_events(listener, POLLIN);
	assert_ok(net.close(listener));
	assert_fails(receive_byte(waiting), ECONNRESET);
	expect_working(accepted);
}

static void shutdown_wakes_a_blocked_accept(void)
{
	int listener = new_listener();
	struct task *acceptor = start_blocked(accept_one, listener);
	assert_ok(net.shutdown(listener, SHUT_RDWR));
	assert_fails(finish_woken(acceptor), EINVAL);
}

static void listen_may_be_repeated(void)
{
	int listener = new_listener();
	assert_ok(net.listen(listener, 1));
	expect_working(join(new_socket(), listener));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(connect_and_send_finish_before_accept),
		CASE(accept_blocks_until_a_client_comes),
		CASES_IN_MULTIPLEXERS(a_listener_is_readable_while_a_client_waits),
		CASES_IN_MULTIPLEXERS(a_nonblocking_connect_ends_in_pollout),
		CASE(a_nonblocking_connect_needs_no_further_call),
		CASE(a_closed_port_refuses),
		CASES_IN_MULTIPLEXERS(a_refusal_is_read_once_from_so_error),
		CASE(a_refused_socket_may_try_again),
		CASE(many_clients_may_connect_at_once),
		CASE(abandoned_connects_do_not_harm_the_listener),
		CASE(closing_a_listener_ends_only_the_unaccepted),
		CASE(shutdown_wakes_a_blocked_accept),
		CASE(listen_may_be_repeated),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
