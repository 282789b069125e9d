/* An epoll set stays exact as its members change path, and as it is copied, nested or shared. */
#include "preload/harness/suite.h"

/* By a means that tells the sets of the server nothing: the client's half-close would be an event. */
static void return_to_tcp(struct pair pair)
{
	assert_ok(shutdown(pair.server, SHUT_WR));
	expect_end(pair.client);
}

static void every_arrival_is_one_edge_through_the_switch(void)
{
	struct pair pair = open_cold_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLET);
	for (int round = 0; round < 50; round++) {
		send_text(pair.client, "x");
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		expect_text(pair.server, "x");
		send_text(pair.server, "y");
		expect_text(pair.client, "y");
		expect_no_report(set);
	}
	warm_up(pair);
	send_by_ring(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void a_spent_one_shot_stays_spent_on_every_path(void)
{
	struct pair pair = open_cold_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLONESHOT);
	send_text(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
	expect_text(pair.server, "x");
	for (int round = 0; round < 20; round++)
		expect_working(pair);
	send_text(pair.client, "x");
	expect_no_report(set);
	expect_text(pair.server, "x");
	assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN | EPOLLONESHOT));
	warm_up(pair);
	send_by_ring(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
	return_to_tcp(pair);
	await_bytes(pair.server, 1);
	expect_no_report(set);
	assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN | EPOLLONESHOT));
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void an_unreported_arrival_survives_the_return_to_tcp(int mode)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | (uint32_t)mode);
	send_by_ring(pair.client, "x");
	return_to_tcp(pair);
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
	expect_text(pair.server, "x");
	expect_no_report(set);
}

static void changes_made_on_the_ring_hold_on_tcp(void)
{
	struct pair pair = open_pair();
	int changed = set_watching(pair.server, EPOLLOUT), emptied = set_watching(pair.server, EPOLLIN);
	assert_ok(control_set(changed, EPOLL_CTL_MOD, pair.server, EPOLLIN));
	assert_ok(control_set(emptied, EPOLL_CTL_DEL, pair.server, 0));
	send_by_ring(pair.client, "x");
	return_to_tcp(pair);
	assert_int_equal(await_report(changed, pair.server), EPOLLIN);
	expect_no_report(emptied);
	assert_ok(control_set(emptied, EPOLL_CTL_ADD, pair.server, EPOLLIN));
}

static void data_and_half_close_come_in_one_report(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
	send_by_ring(pair.client, "x");
	assert_ok(shutdown(pair.client, SHUT_WR));
	await_events(pair.server, POLLRDHUP);
	assert_int_equal(await_report(set, pair.server), EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

static void a_member_stays_while_a_duplicate_is_open(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN), copy = assert_ok(dup(pair.server));
	send_by_ring(pair.client, "x");
	assert_ok(close(pair.server));
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
	assert_ok(close(copy));
	expect_no_report(set);
}

static void duplicates_are_separate_members(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN), copy = assert_ok(dup(pair.server));
	send_by_ring(pair.client, "x");
	assert_ok(control_set(set, EPOLL_CTL_ADD, copy, EPOLLIN));
	assert_int_equal(epoll_wait(set, (struct epoll_event[3]){ 0 }, 3, wait_limit_ms()), 2);
	assert_ok(control_set(set, EPOLL_CTL_DEL, pair.server, 0));
	assert_int_equal(await_report(set, copy), EPOLLIN);
}

enum { SETS_ON_THE_RING = 64, TOO_MANY_SETS };

static void a_socket_may_be_in_many_sets(int count)
{
	struct pair pair = open_pair();
	int sets[TOO_MANY_SETS];
	send_by_ring(pair.client, "x");
	for (int i = 0; i < count; i++)
		sets[i] = set_watching(pair.server, EPOLLIN);
	for (int i = 0; i < count; i++)
		assert_int_equal(await_report(sets[i], pair.server), EPOLLIN);
	if (count <= SETS_ON_THE_RING)
		expect_on_ring(pair.server);
}

static void a_duplicate_of_a_set_is_the_same_set(void)
{
	struct pair pair = open_pair();
	int set = assert_ok(epoll_create(1)), copy = assert_ok(dup(set));
	assert_ok(control_set(set, EPOLL_CTL_ADD, pair.server, EPOLLIN));
	assert_fails(control_set(copy, EPOLL_CTL_ADD, pair.server, EPOLLIN), EEXIST);
	assert_ok(close(set));
	send_by_ring(pair.client, "x");
	assert_int_equal(await_report(copy, pair.server), EPOLLIN);
}

static void a_set_outlives_a_duplicate_that_was_closed_unseen(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN), copy = assert_ok(dup(set));
	send_by_ring(pair.client, "x");
	assert_ok(raw_call(SYS_close, copy));
	assert_int_equal(open("/dev/null", O_RDONLY), copy);
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void an_exclusive_member_is_reported_and_cannot_be_changed(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLEXCLUSIVE);
	assert_fails(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN), EINVAL);
	send_text(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

/* The peer is stopped, so that the connection is still on its way back to TCP. */
static void a_removed_member_can_return_as_an_exclusive_one(void)
{
	struct peer sender = start_stopped_sender(1);
	int set = set_watching(sender.fd, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_DEL, sender.fd, 0));
	assert_ok(control_set(set, EPOLL_CTL_ADD, sender.fd, EPOLLIN | EPOLLEXCLUSIVE));
	continue_child(sender.pid);
	assert_int_equal(await_report(set, sender.fd), EPOLLIN);
}

static void a_set_can_be_waited_for(int kind)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	send_by_ring(pair.client, "x");
	assert_int_equal(wait_for_any(kind, &set, 1, POLLIN, wait_limit_ms()), 1);
	for (int round = 0; round < 20; round++) {
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		expect_text(pair.server, "x");
		expect_working(pair);
		assert_int_equal(wait_for_any(kind, &set, 1, POLLIN, 0), 0);
		struct task *waiter = start_input_wait(kind, set);
		send_text(pair.client, "x");
		assert_int_equal(finish_woken(waiter), 1);
	}
}

static void a_nested_set_may_gain_a_busy_member(void)
{
	struct pair pair = open_pair();
	int inner = new_set(), outer = set_watching(inner, EPOLLIN);
	send_by_ring(pair.client, "x");
	assert_ok(control_set(inner, EPOLL_CTL_ADD, pair.server, EPOLLIN));
	assert_int_equal(await_report(outer, inner), EPOLLIN);
	assert_int_equal(await_report(inner, pair.server), EPOLLIN);
}

/* As Java's pollers for virtual threads do. */
static void a_one_shot_member_of_a_nested_set_stays_on_the_ring(int kind)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN | EPOLLONESHOT);
	for (int round = 0; round < 20; round++) {
		bool is_early = round % 2;
		if (is_early)
			send_by_ring(pair.client, "x");
		assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN | EPOLLONESHOT));
		if (!is_early) {
			expect_no_report(set);
			struct task *waiter = start_task(input_wait(kind), set);
			send_by_ring(pair.client, "x");
			assert_int_equal(finish_woken(waiter), 1);
		}
		assert_int_equal(wait_for_any(kind, &set, 1, POLLIN, wait_limit_ms()), 1);
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		expect_text(pair.server, "x");
	}
	assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN));
	send_text(pair.client, "x");
	for (int round = 0; round < 2; round++) {
		assert_int_equal(wait_for_any(kind, &set, 1, POLLIN, wait_limit_ms()), 1);
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
	}
}

static void a_one_shot_member_that_is_never_armed_again_does_not_keep_its_socket_on_tcp(void)
{
	struct pair pair = open_cold_pair();
	int set = set_watching(pair.server, EPOLLOUT | EPOLLONESHOT);
	assert_int_equal(await_report(set, pair.server), EPOLLOUT);
	warm_up(pair);
	send_by_ring(pair.client, "x");
	expect_no_report(set);
}

static void a_one_shot_member_that_fired_on_the_ring_lets_its_socket_move_again(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLOUT | EPOLLONESHOT);
	assert_int_equal(await_report(set, pair.server), EPOLLOUT);
	leave_ring(pair.server);
	warm_up(pair);
	send_by_ring(pair.client, "x");
	expect_no_report(set);
	assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLIN | EPOLLONESHOT));
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void a_child_waits_on_an_inherited_set(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	send_by_ring(pair.client, "x");
	pid_t child = fork_child();
	if (child == 0) {
		assert_int_equal(await_report(set, pair.server), EPOLLIN);
		expect_text(pair.server, "x");
		exit_child();
	}
	expect_success(child);
	expect_no_report(set);
	send_text(pair.client, "y");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

static void a_childs_change_reaches_the_parent(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	send_by_ring(pair.client, "x");
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(control_set(set, EPOLL_CTL_MOD, pair.server, EPOLLOUT));
		exit_child();
	}
	expect_success(child);
	assert_int_equal(await_report(set, pair.server), EPOLLOUT);
}

static void a_childs_change_holds_once_the_connection_is_busy(int operation)
{
	struct pair pair = open_cold_pair();
	int set = operation == EPOLL_CTL_ADD ? new_set() : set_watching(pair.server, EPOLLOUT);
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(control_set(set, operation, pair.server, EPOLLIN));
		exit_child();
	}
	expect_success(child);
	for (int round = 0; round < 100; round++) {
		expect_working(pair);
		expect_no_report(set);
	}
	uint64_t by_tcp = tcp_bytes_sent(pair.client);
	send_text(pair.client, "x");
	/* The parent has no record of what the child did, so only the kernel can report the byte. */
	assert_int_equal(tcp_bytes_sent(pair.client), by_tcp + 1);
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

/* As a server does that forks to save its data. */
static void a_child_that_ignores_a_set_leaves_it_alone(void)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	pid_t child = fork_child();
	if (child == 0) {
		close_pair(pair);
		assert_ok(close(set));
		exit_child();
	}
	expect_success(child);
	warm_up(pair); /* since the fork has sent the connection back to TCP */
	send_by_ring(pair.client, "x");
	assert_int_equal(await_report(set, pair.server), EPOLLIN);
}

int main(int argc, char **argv)
{
	enum { LEVEL = 0 };
	static const struct test_case cases[] = {
		CASE(every_arrival_is_one_edge_through_the_switch),
		CASE(a_spent_one_shot_stays_spent_on_every_path),
		CASE_WITH(an_unreported_arrival_survives_the_return_to_tcp, LEVEL),
		CASE_WITH(an_unreported_arrival_survives_the_return_to_tcp, EPOLLET),
		CASE_WITH(an_unreported_arrival_survives_the_return_to_tcp, EPOLLONESHOT),
		CASE(changes_made_on_the_ring_hold_on_tcp),
		CASE(data_and_half_close_come_in_one_report),
		CASE(a_member_stays_while_a_duplicate_is_open),
		CASE(duplicates_are_separate_members),
		CASE_WITH(a_socket_may_be_in_many_sets, SETS_ON_THE_RING),
		CASE_WITH(a_socket_may_be_in_many_sets, TOO_MANY_SETS),
		CASE(a_duplicate_of_a_set_is_the_same_set),
		CASE(a_set_outlives_a_duplicate_that_was_closed_unseen),
		CASE(an_exclusive_member_is_reported_and_cannot_be_changed),
		CASE(a_removed_member_can_return_as_an_exclusive_one),
		CASES_IN_MULTIPLEXERS(a_set_can_be_waited_for),
		CASE(a_nested_set_may_gain_a_busy_member),
		CASES_IN_MULTIPLEXERS(a_one_shot_member_of_a_nested_set_stays_on_the_ring),
		CASE(a_one_shot_member_that_is_never_armed_again_does_not_keep_its_socket_on_tcp),
		CASE(a_one_shot_member_that_fired_on_the_ring_lets_its_socket_move_again),
		CASE(a_child_waits_on_an_inherited_set),
		CASE(a_childs_change_reaches_the_parent),
		CASE_WITH(a_childs_change_holds_once_the_connection_is_busy, EPOLL_CTL_ADD),
		CASE_WITH(a_childs_change_holds_once_the_connection_is_busy, EPOLL_CTL_MOD),
		CASE(a_child_that_ignores_a_set_leaves_it_alone),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
