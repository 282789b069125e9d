/* A waiter that is cancelled or killed causes no loss: not of bytes, of a wake-up or of an error. */
#include "support/suite.h"

static struct pair pair_with_killed_reader(void)
{
	skip_on("rdma", "a forked child cannot read");
	struct pair pair = open_pair();
	struct gate running = new_gate();
	pid_t child = fork_child();
	if (child == 0) {
		open_gate(running);
		receive_byte(pair.server);
		exit_child();
	}
	pass_gate(running);
	sleep_ms(MOMENT_MS);
	kill_child(child);
	return pair;
}

static void a_close_after_a_killed_reader_is_orderly(void)
{
	struct pair pair = pair_with_killed_reader();
	send_text(pair.client, "ping");
	expect_text(pair.server, "ping");
	size_t sent = fill(pair.server);
	assert_ok(net.close(pair.server));
	assert_int_equal(count_until_clean_end(pair.client), sent);
}

static void a_peek_after_a_killed_reader_sees_later_bytes(void)
{
	struct pair pair = pair_with_killed_reader();
	send_text(pair.client, "ping");
	await_bytes(pair.server, 4);
	send_text(pair.client, "pong");
	await_bytes(pair.server, 8);
	expect_text(pair.server, "pingpong");
}

/* Not on kernel TCP, which gives the error only to the cancelled call. */
static void a_cancelled_reader_does_not_hide_a_reset(void)
{
	skip_on_kernel();
	for (int round = 0; round < scaled(20, 200); round++) {
		struct pair pair = open_pair();
		struct task *reader = start_blocked(receive_byte, pair.server);
		set_zero_linger(pair.client);
		assert_ok(net.close(pair.client));
		abandon_task(reader);
		assert_fails(receive_byte(pair.server), ECONNRESET);
		assert_ok(net.close(pair.server));
	}
}

static long wait_on_set(int set)
{
	return net.epoll_wait(set, &(struct epoll_event){ 0 }, 1, -1);
}

static void a_cancelled_wait_leaves_its_event_in_the_set(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	for (int round = 0; round < scaled(20, 200); round++) {
		struct task *waiter = start_blocked(wait_on_set, set);
		send_text(pair.client, "x");
		abandon_task(waiter);
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		expect_text(pair.server, "x");
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_close_after_a_killed_reader_is_orderly),
		CASE(a_peek_after_a_killed_reader_sees_later_bytes),
		CASE(a_cancelled_reader_does_not_hide_a_reset),
		CASE(a_cancelled_wait_leaves_its_event_in_the_set),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
