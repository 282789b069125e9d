/* What rpoll, rselect and repoll have in common, and the corners of the first two. */
#include "support/suite.h"

#include <unistd.h>

static void readiness_follows_the_data(int kind)
{
	struct pair pair = open_pair();
	assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 0), 0);
	assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLOUT, 0), 1);
	send_text(pair.client, "ab");
	assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, wait_limit_ms()), 1);
	expect_text(pair.server, "a");
	assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 0), 1);
	expect_text(pair.server, "b");
	assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 0), 0);
}

static void a_full_connection_is_writable_once_read(int kind)
{
	struct pair pair = open_tight_pair();
	size_t sent = fill(pair.client);
	struct task *waiter = start_room_wait(kind, pair.client);
	expect_pattern(pair.server, 0, sent);
	assert_int_equal(finish_woken(waiter), 1);
	assert_int_equal(net.send(pair.client, "x", 1, MSG_DONTWAIT), 1);
}

static void a_wait_keeps_its_deadline(int kind)
{
	struct pair pair = open_pair();
	for (int count = 0; count <= 1; count++) {
		int64_t start = now_ms();
		assert_int_equal(wait_for_any(kind, &pair.server, count, POLLIN, MOMENT_MS), 0);
		expect_moment_passed(start);
	}
}

enum { SOCKET_BIT = 1, PIPE_BIT = 2, LISTENER_BIT = 4 };
static int mix[4];

static long wait_for_mix(int kind)
{
	return wait_for_any(kind, mix, COUNT_OF(mix), POLLIN, -1);
}

static void any_member_of_a_mix_wakes_the_wait(int kind)
{
	struct pair pair = open_pair();
	struct gate pipe = new_gate();
	mix[0] = pair.server;
	mix[1] = pipe.ends[0];
	mix[2] = new_listener();
	mix[3] = pair.client;

	struct task *waiter = start_blocked(wait_for_mix, kind);
	open_gate(pipe);
	assert_int_equal(finish_woken(waiter), PIPE_BIT);
	pass_gate(pipe);

	waiter = start_blocked(wait_for_mix, kind);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(waiter), SOCKET_BIT);
	expect_text(pair.server, "x");

	waiter = start_blocked(wait_for_mix, kind);
	connect_to(local_address(mix[2]));
	assert_int_equal(finish_woken(waiter), LISTENER_BIT);
}

static void neither_kind_of_descriptor_starves_the_other(int kind)
{
	struct pair pair = open_pair();
	struct gate pipe = new_gate();
	int fds[] = { pair.server, pipe.ends[0] };
	open_gate(pipe);
	assert_int_equal(wait_for_any(kind, fds, 2, POLLIN, -1), PIPE_BIT);
	send_text(pair.client, "x");
	eventually(wait_for_any(kind, fds, 2, POLLIN, -1) & SOCKET_BIT);
	pass_gate(pipe);
	assert_int_equal(wait_for_any(kind, fds, 2, POLLIN, -1), SOCKET_BIT);
	open_gate(pipe);
	eventually(wait_for_any(kind, fds, 2, POLLIN, -1) & PIPE_BIT);
}

static int closed_descriptor(void)
{
	enum { UNUSED_NUMBER = 60 };
	assert_fails(close(UNUSED_NUMBER), EBADF);
	return UNUSED_NUMBER;
}

static void poll_answers_each_entry_on_its_own(void)
{
	struct pair pair = open_pair();
	send_text(pair.client, "x");
	await_bytes(pair.server, 1);
	struct pollfd entries[] = {
		{ pair.server, POLLIN, -1 },
		{ pair.server, POLLOUT | POLLPRI, -1 },
		{ pair.server, POLLRDNORM | POLLWRNORM, -1 },
		{ pair.server, 0, -1 },
		{ -1, POLLIN, -1 },
		{ closed_descriptor(), POLLIN, -1 },
	};
	const short expected[] = { POLLIN, POLLOUT, POLLRDNORM | POLLWRNORM, 0, 0, POLLNVAL };
	assert_int_equal(net.poll(entries, COUNT_OF(entries), 0), 4);
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		assert_int_equal(entries[i].revents, expected[i]);
}

static void poll_finds_one_among_many(void)
{
	enum { CONNECTIONS = 150 };
	struct pollfd entries[CONNECTIONS];
	int clients[CONNECTIONS], listener = new_listener();
	for (int i = 0; i < CONNECTIONS; i++) {
		struct pair pair = join(new_socket(), listener);
		clients[i] = pair.client;
		entries[i] = (struct pollfd){ .fd = pair.server, .events = POLLIN };
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		send_text(clients[i], "x");
		assert_int_equal(net.poll(entries, CONNECTIONS, wait_limit_ms()), 1);
		assert_int_equal(entries[i].revents, POLLIN);
		expect_text(entries[i].fd, "x");
	}
}

static void select_counts_bits_and_not_descriptors(void)
{
	struct pair pair = open_pair();
	fd_set readable, writable, exceptional;
	send_text(pair.client, "x");
	await_bytes(pair.server, 1);
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	writable = exceptional = readable;
	assert_int_equal(net.select(FD_SETSIZE, &readable, &writable, &exceptional, NULL), 2);
	assert_true(FD_ISSET(pair.server, &readable) && FD_ISSET(pair.server, &writable));
	assert_false(FD_ISSET(pair.server, &exceptional));
}

static void select_refuses_bad_arguments(void)
{
	int fds[] = { open_pair().server, closed_descriptor() };
	assert_fails(wait_for_any(IN_SELECT, fds, 2, POLLIN, 0), EBADF);
	assert_fails(net.select(-1, NULL, NULL, NULL, &(struct timeval){ 0 }), EINVAL);
	assert_fails(net.select(0, NULL, NULL, NULL, &(struct timeval){ .tv_sec = -1 }), EINVAL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_MULTIPLEXERS(readiness_follows_the_data),
		CASES_IN_MULTIPLEXERS(a_full_connection_is_writable_once_read),
		CASES_IN_MULTIPLEXERS(a_wait_keeps_its_deadline),
		CASES_IN_MULTIPLEXERS(any_member_of_a_mix_wakes_the_wait),
		CASES_IN_MULTIPLEXERS(neither_kind_of_descriptor_starves_the_other),
		CASE(poll_answers_each_entry_on_its_own),
		CASE(poll_finds_one_among_many),
		CASE(select_counts_bits_and_not_descriptors),
		CASE(select_refuses_bad_arguments),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
