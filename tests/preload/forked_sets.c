/* Epoll sets across a fork, while a stopped sender's bytes are still in the ring. */
#include "preload/harness/suite.h"

enum { SIZE = 10 };
enum { PARENT_CLOSES_FIRST, CHILD_WAITS_FIRST };

static void close_in_a_child(int set)
{
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(close(set));
		exit_child();
	}
	expect_success(child);
}

static void a_child_that_closes_the_set_causes_no_second_report(void)
{
	struct epoll_event events[2];
	struct peer sender = start_stopped_sender(SIZE);
	int set = set_watching(sender.fd, EPOLLIN | EPOLLOUT);
	close_in_a_child(set);
	assert_int_equal(epoll_wait(set, events, COUNT_OF(events), 0), 1);
	assert_int_equal(events[0].events, EPOLLIN | EPOLLOUT);
}

static void a_removed_member_can_be_added_after_a_child_closed_the_set(void)
{
	struct peer sender = start_stopped_sender(SIZE);
	int set = set_watching(sender.fd, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_DEL, sender.fd, 0));
	close_in_a_child(set);
	assert_ok(control_set(set, EPOLL_CTL_ADD, sender.fd, EPOLLIN | EPOLLET));
	assert_int_equal(await_report(set, sender.fd), EPOLLIN);
}

/* The sender sends as much again, and exits. */
static void read_all_that_it_sends(struct peer sender, struct gate continued)
{
	pass_gate(continued);
	expect_pattern(sender.fd, 0, 2 * (size_t)SIZE);
	expect_end(sender.fd);
}

static void a_childs_own_set_outlasts_the_return_to_tcp(void)
{
	struct gate watching = new_gate(), continued = new_gate();
	struct peer sender = start_stopped_sender(SIZE);
	int parents = set_watching(sender.fd, EPOLLIN);
	pid_t child = fork_child();
	if (child == 0) {
		assert_ok(close(parents));
		int own = set_watching(sender.fd, EPOLLIN);
		open_gate(watching);
		read_all_that_it_sends(sender, continued);
		assert_int_equal(await_report(own, sender.fd), EPOLLIN);
		exit_child();
	}
	pass_gate(watching);
	continue_child(sender.pid);
	expect_success(sender.pid);
	assert_int_equal(await_report(parents, sender.fd), EPOLLIN);
	assert_ok(close(parents));
	open_gate(continued);
	expect_success(child);
}

static void hand_set_to_a_child(struct peer sender, int order)
{
	struct gate begun = new_gate(), closed = new_gate();
	int set = set_watching(sender.fd, EPOLLIN);
	pid_t child = fork_child();
	if (child == 0) {
		if (order == CHILD_WAITS_FIRST)
			assert_int_equal(await_report(set, sender.fd), EPOLLIN);
		open_gate(begun);
		pass_gate(closed);
		assert_int_equal(await_report(set, sender.fd), EPOLLIN);
		expect_pattern(sender.fd, 0, SIZE);
		exit_child();
	}
	pass_gate(begun);
	assert_ok(close(set));
	assert_ok(close(sender.fd));
	open_gate(closed);
	expect_success(child);
}

static void a_set_that_the_parent_closed_reports_a_stopped_senders_bytes(int order)
{
	hand_set_to_a_child(start_stopped_sender(SIZE), order);
}

static void a_set_that_the_parent_closed_hides_a_dead_senders_reset(int order)
{
	struct peer sender = start_sender(new_listener(), SIZE);
	send_and_die(sender);
	hand_set_to_a_child(sender, order);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_child_that_closes_the_set_causes_no_second_report),
		CASE(a_removed_member_can_be_added_after_a_child_closed_the_set),
		CASE(a_childs_own_set_outlasts_the_return_to_tcp),
		CASE_WITH(a_set_that_the_parent_closed_reports_a_stopped_senders_bytes, PARENT_CLOSES_FIRST),
		CASE_WITH(a_set_that_the_parent_closed_reports_a_stopped_senders_bytes, CHILD_WAITS_FIRST),
		CASE_WITH(a_set_that_the_parent_closed_hides_a_dead_senders_reset, PARENT_CLOSES_FIRST),
		CASE_WITH(a_set_that_the_parent_closed_hides_a_dead_senders_reset, CHILD_WAITS_FIRST),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
