/* Either side of a fork may use or close what it inherits. */
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { WORKERS = 3 };
enum { BY_CLOSE, BY_EXIT, BY_KILL };

static struct pair open_forkable_pair(void)
{
	skip_on("rdma", "a connection stays with the process that made it");
	return open_tight_pair();
}

static void skip_without_shared_listeners(void)
{
	skip_on("rdma", "a listener that a child accepts from offers no RDMA");
}

static void a_child_serves_an_accepted_socket(void)
{
	struct pair pair = open_forkable_pair();
	send_text(pair.client, "parent child");
	expect_text(pair.server, "parent ");
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(net.close(pair.client));
		expect_on_path(pair.server);
		expect_text(pair.server, "child");
		echo(pair.server);
		assert_ok(net.close(pair.server));
		exit_child();
	}
	assert_ok(net.close(pair.server));
	ping(pair.client, scaled(1000, 20000));
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	expect_end(pair.client);
	expect_success(child);
}

static void a_child_that_goes_does_not_end_the_connection(int how)
{
	struct pair pair = open_tight_pair();
	send_text(pair.client, "unread");
	await_bytes(pair.server, 6);
	pid_t child = fork_child();
	if (child == 0) {
		if (how == BY_KILL)
			wait_to_be_killed();
		if (how == BY_CLOSE)
			close_pair(pair);
		exit(EXIT_SUCCESS);
	}
	(how == BY_KILL ? kill_child : expect_success)(child);
	expect_text(pair.server, "unread");
	expect_working(pair);
	assert_ok(net.close(pair.server));
	expect_end(pair.client);
}

static void the_last_holder_ends_the_connection(void)
{
	struct pair pair = open_forkable_pair();
	pid_t child = fork_child();
	if (child == 0)
		wait_to_be_killed();
	assert_ok(net.close(pair.server));
	assert_int_equal(wait_for_any(IN_POLL, &pair.client, 1, POLLIN, MOMENT_MS), 0);
	kill_child(child);
	expect_end_or_reset(pair.client);
}

static void parent_and_child_each_use_one_direction(void)
{
	struct pair pair = open_forkable_pair();
	pid_t child = fork_child();
	if (child == 0) {
		send_pattern(pair.client, 0, BEYOND_BUFFERS);
		assert_ok(net.shutdown(pair.client, SHUT_WR));
		exit_child();
	}
	struct task *server = start_task(echo, pair.server);
	expect_pattern(pair.client, 0, BEYOND_BUFFERS);
	assert_int_equal(finish_woken(server), BEYOND_BUFFERS);
	expect_success(child);
}

static void the_parent_carries_on_where_the_child_stopped(void)
{
	struct pair pair = open_forkable_pair();
	send_text(pair.client, "one two");
	pid_t child = fork_child();
	if (child == 0) {
		expect_text(pair.server, "one ");
		send_text(pair.server, "three ");
		exit_child();
	}
	expect_success(child);
	expect_text(pair.server, "two");
	send_text(pair.server, "four");
	expect_text(pair.client, "three four");
}

static void a_child_waits_where_a_parent_thread_was_waiting(int kind)
{
	struct pair pair = open_forkable_pair();
	struct task *waiter = start_input_wait(kind, pair.server);
	struct gate running = new_gate();
	pid_t child = fork_child();
	if (child == 0) {
		open_gate(running);
		assert_int_equal(input_wait(kind)(pair.server), 1);
		exit_child();
	}
	pass_gate(running);
	sleep_ms(MOMENT_MS);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(waiter), 1);
	assert_int_equal(reap_child(child, wait_limit_ms()), 0);
}

/* These pairs need not leave TCP: a plain socket that a fork catches half made never does. */
static long keep_busy(int fd)
{
	enum { EXCHANGES = 4 };
	while (net.send(fd, "x", 1, 0) == 1) {
		struct pair pair = open_cold_pair();
		for (int exchange = 0; exchange < EXCHANGES; exchange++)
			expect_working(pair);
		close_pair(pair);
	}
	return 0;
}

static void a_child_inherits_no_held_lock(void)
{
	struct pair pair = open_tight_pair();
	struct task *busy = start_task(keep_busy, pair.client);
	for (int round = 0; round < scaled(30, 500); round++) {
		expect_text(pair.server, "x");
		pid_t child = fork_amid_threads();
		if (child == 0) {
			expect_working(open_pair());
			exit_child();
		}
		assert_int_equal(reap_child(child, wait_limit_ms()), 0);
	}
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	finish_woken(busy);
}

static void serve_one(int listener)
{
	int fd = accept_from(listener);
	echo(fd);
	assert_ok(net.close(fd));
}

static void connect_and_ping(struct address address)
{
	int fd = connect_to(address);
	ping(fd, 2);
	assert_ok(net.close(fd));
}

static void preforked_workers_share_a_listener(void)
{
	skip_without_shared_listeners();
	int listener = new_listener();
	pid_t workers[WORKERS];
	for (int i = 0; i < WORKERS; i++)
		if ((workers[i] = fork_child()) == 0)
			for (;;)
				serve_one(listener);
	/* The parent holds the listener and never accepts. Connections held open together need a worker each. */
	for (int round = 0; round < scaled(10, 200); round++) {
		int clients[WORKERS];
		for (int i = 0; i < WORKERS; i++)
			ping(clients[i] = connect_to(local_address(listener)), 1);
		for (int i = 0; i < WORKERS; i++)
			assert_ok(net.close(clients[i]));
	}
	for (int i = 0; i < WORKERS; i++)
		kill_child(workers[i]);
}

static void a_child_accepts_a_client_that_came_before_the_fork(void)
{
	skip_without_shared_listeners();
	int listener = new_listener(), client = connect_to(local_address(listener));
	await_events(listener, POLLIN);
	pid_t child = fork_child();
	if (child == 0) {
		send_text(accept_from(listener), "served");
		exit_child();
	}
	assert_ok(net.close(listener));
	expect_text(client, "served");
	expect_success(child);
}

static void a_child_that_never_accepts_takes_no_client(void)
{
	int listener = new_listener();
	pid_t child = fork_child();
	if (child == 0)
		wait_to_be_killed();
	for (int round = 0; round < 20; round++)
		expect_working(join(new_socket(), listener));
	kill_child(child);
	expect_working(join(new_socket(), listener));
}

/* The process that listens forks and exits, as a daemon does. */
static void a_listener_outlives_the_process_that_made_it(void)
{
	skip_without_shared_listeners();
	struct {
		struct address address;
		pid_t child;
	} *daemon = shared_memory(sizeof *daemon);
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t parent = fork_child();
	if (parent == 0) {
		int listener = new_listener();
		daemon->address = local_address(listener);
		await_others_asleep();
		pid_t child = assert_ok(fork());
		if (child == 0) {
			alarm((unsigned)case_limit_ms() / 1000); /* nothing else would end it if the case failed */
			serve_one(listener);
			exit_child();
		}
		daemon->child = child;
		exit(EXIT_SUCCESS);
	}
	expect_success(parent);
	connect_and_ping(daemon->address);
	expect_success(daemon->child);
}

static void a_child_is_told_why_it_cannot_use_a_device_connection(void)
{
	skip_unless_on("rdma");
	struct pair pair = open_pair();
	send_text(pair.client, "unread");
	await_bytes(pair.server, 6);
	pid_t child = fork_child();
	if (child == 0) {
		assert_fails(receive_byte(pair.server), ECONNABORTED);
		assert_non_null(strstr(shunt_text(pair.server, SHUNT_SO_REASON), "forked child"));
		assert_fails(net.send(pair.server, "x", 1, 0), ECONNABORTED);
		assert_true(await_events(pair.client, POLLIN) & POLLERR);
		assert_int_equal(get_option(pair.client, SOL_SOCKET, SO_ERROR), ECONNABORTED);
		net.shutdown(pair.client, SHUT_RDWR);
		close_pair(pair);
		expect_working(open_pair());
		exit(EXIT_SUCCESS);
	}
	expect_success(child);
	expect_text(pair.server, "unread");
	expect_working(pair);
}

static void a_child_does_not_hold_a_device_connection_open(void)
{
	skip_unless_on("rdma");
	struct pair pair = open_pair();
	pid_t child = fork_child();
	if (child == 0)
		wait_to_be_killed();
	assert_ok(net.close(pair.server));
	expect_end(pair.client);
	kill_child(child);
}

static void a_listener_that_a_child_accepts_from_offers_no_device(void)
{
	skip_unless_on("rdma");
	setenv("SHUNT_PATH", "rdma,tcp", 1);
	int listener = new_listener(), client = new_socket();
	struct gate accepting = new_gate();
	expect_working(join(new_socket(), listener));
	pid_t child = fork_child();
	if (child == 0) {
		assert_int_equal(events_now(listener, POLLIN), 0);
		open_gate(accepting);
		echo(assert_ok(accept_one(listener)));
		exit_child();
	}
	pass_gate(accepting);
	assert_ok(try_connect(client, local_address(listener)));
	assert_string_equal(shunt_text(client, SHUNT_SO_PATH), "tcp");
	assert_non_null(strstr(shunt_text(client, SHUNT_SO_REASON), "forked"));
	ping(client, 2);
	assert_ok(net.close(client));
	expect_success(child);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_child_serves_an_accepted_socket),
		CASE_WITH(a_child_that_goes_does_not_end_the_connection, BY_CLOSE),
		CASE_WITH(a_child_that_goes_does_not_end_the_connection, BY_EXIT),
		CASE_WITH(a_child_that_goes_does_not_end_the_connection, BY_KILL),
		CASE(the_last_holder_ends_the_connection),
		CASE(parent_and_child_each_use_one_direction),
		CASE(the_parent_carries_on_where_the_child_stopped),
		CASES_IN_SLEEPS(a_child_waits_where_a_parent_thread_was_waiting),
		CASE(a_child_inherits_no_held_lock),
		CASE(preforked_workers_share_a_listener),
		CASE(a_child_accepts_a_client_that_came_before_the_fork),
		CASE(a_child_that_never_accepts_takes_no_client),
		CASE(a_listener_outlives_the_process_that_made_it),
		CASE(a_child_is_told_why_it_cannot_use_a_device_connection),
		CASE(a_child_does_not_hold_a_device_connection_open),
		CASE(a_listener_that_a_child_accepts_from_offers_no_device),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
