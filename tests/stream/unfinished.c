/* Connections and sockets that are given up halfway. */
#include "support/suite.h"

#include <unistd.h>

enum { CLIENTS = 600 };

/* The listener never answers the hello. */
static int start_endless_connect(void)
{
	skip_on_kernel();
	struct address address;
	plain_listener(&address);
	return start_connecting(address);
}

static void shutdown_ends_a_connect(void)
{
	int client = start_endless_connect();
	int result = net.shutdown(client, SHUT_RDWR);
	assert_true(result == 0 || errno == ENOTCONN); /* on a slow host the connect has timed out by now */
	assert_int_not_equal(finish_connecting(client), 0);
	assert_ok(net.close(client));
}

static void a_child_does_not_wait_for_its_parents_connect(void)
{
	int client = start_endless_connect();
	pid_t child = fork_child();
	if (child == 0) {
		assert_int_not_equal(finish_connecting(client), 0);
		assert_fails(net.shutdown(client, SHUT_RDWR), ENOTCONN);
		assert_ok(net.close(client));
		exit_child();
	}
	expect_success(child);
	assert_ok(net.close(client));
}

static void shutdown_of_a_listener_ends_the_unaccepted(void)
{
	int listener = new_listener(), client = connect_to(local_address(listener));
	await_events(listener, POLLIN);
	assert_ok(net.shutdown(listener, SHUT_RD));
	expect_end_or_reset(client);
	assert_fails(accept_one(listener), EINVAL);
}

/* More clients wait than the kernel's buffer behind the listener's queue has room for. */
static void a_long_queue_loses_no_client(void)
{
	skip_on_kernel();
	skip_on("rdma", "so many connections need more locked memory than a user has");
	limit_descriptors(8 * CLIENTS);
	int listener = new_listener();
	assert_ok(net.listen(listener, CLIENTS));
	for (int i = 0; i < CLIENTS; i++)
		send_text(connect_to(local_address(listener)), "here");
	for (int i = 0; i < CLIENTS; i++)
		expect_text(accept_from(listener), "here");
}

static void a_number_closed_by_libc_can_be_used_again(void)
{
	int listener = new_listener(), stale = new_socket();
	set_nonblocking(stale, true);
	assert_ok(close(stale));
	int fresh = new_socket();
	if (fresh != stale)
		mark_inconclusive();
	expect_working(join(fresh, listener));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(shutdown_ends_a_connect),
		CASE(a_child_does_not_wait_for_its_parents_connect),
		CASE(shutdown_of_a_listener_ends_the_unaccepted),
		CASE(a_long_queue_loses_no_client),
		CASE(a_number_closed_by_libc_can_be_used_again),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
