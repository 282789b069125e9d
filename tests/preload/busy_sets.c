/* An epoll set that its rings keep busy seldom asks the kernel, yet its other members are still reported. */
#include "preload/harness/suite.h"

/* The set eases off after 64 empty answers, and then by a share of the time for which the kernel has been quiet. */
enum { ROUNDS = 10, WAITS_TO_EASE = 100, QUIET_MS = 3, BEYOND_LONGEST_GAP_MS = 1, MEMBERS = 2 };

struct busy_set {
	int set, pipe[2];
	struct pair pair;
};

static struct busy_set open_busy_set(void)
{
	struct busy_set busy = { .pair = open_pair() };
	busy.set = set_watching(busy.pair.server, EPOLLIN);
	assert_ok(pipe(busy.pipe));
	assert_ok(control_set(busy.set, EPOLL_CTL_ADD, busy.pipe[0], EPOLLIN));
	return busy;
}

static bool reports(int set, int fd, int room, int timeout_ms)
{
	struct epoll_event events[MEMBERS];
	int count = assert_ok(epoll_wait(set, events, room, timeout_ms));
	return (count > 0 && events[0].data.fd == fd) || (count > 1 && events[1].data.fd == fd);
}

/* Leaves a byte in the ring, and the longest gap just begun. */
static void ease_off(struct busy_set busy)
{
	send_by_ring(busy.pair.client, "x");
	for (int wait = 0; wait < WAITS_TO_EASE; wait++)
		assert_int_equal(await_report(busy.set, busy.pair.server), EPOLLIN);
	sleep_ms(QUIET_MS);
	assert_int_equal(await_report(busy.set, busy.pair.server), EPOLLIN);
}

static void fill_pipe(struct busy_set busy)
{
	assert_int_equal(write(busy.pipe[1], "x", 1), 1);
}

static void drain_pipe(struct busy_set busy)
{
	char byte;
	assert_int_equal(read(busy.pipe[0], &byte, 1), 1);
}

/* With room for one event, members take turns. */
static void a_pipe_is_reported_beside_a_ring_that_is_always_ready(int timeout_ms)
{
	struct busy_set busy = open_busy_set();
	for (int round = 0; round < ROUNDS; round++) {
		int room = 1 + round % MEMBERS;
		ease_off(busy);
		fill_pipe(busy);
		sleep_ms(BEYOND_LONGEST_GAP_MS);
		assert_true(reports(busy.set, busy.pipe[0], room, timeout_ms) ||
		            (room == 1 && reports(busy.set, busy.pipe[0], room, timeout_ms)));
		/* The pipe is then reported by every wait, with no gap. */
		assert_true(reports(busy.set, busy.pipe[0], MEMBERS, timeout_ms));
		drain_pipe(busy);
		expect_text(busy.pair.server, "x");
	}
}

static void no_wait_comes_back_empty_while_a_pipe_is_ready(int timeout_ms)
{
	struct busy_set busy = open_busy_set();
	for (int round = 0; round < ROUNDS; round++) {
		ease_off(busy);
		expect_text(busy.pair.server, "x");
		fill_pipe(busy);
		assert_true(reports(busy.set, busy.pipe[0], MEMBERS, timeout_ms));
		drain_pipe(busy);
	}
}

static void a_wait_of_no_time_leaves_nothing_out(void)
{
	struct busy_set busy = open_busy_set();
	for (int round = 0; round < ROUNDS; round++) {
		ease_off(busy);
		fill_pipe(busy);
		assert_true(reports(busy.set, busy.pipe[0], MEMBERS, 0));
		drain_pipe(busy);
		expect_text(busy.pair.server, "x");
	}
}

int main(int argc, char **argv)
{
	enum { NO_WAIT = 0, BRIEFLY = 1, FOR_EVER = -1 };
	static const struct test_case cases[] = {
		CASE_WITH(a_pipe_is_reported_beside_a_ring_that_is_always_ready, NO_WAIT),
		CASE_WITH(a_pipe_is_reported_beside_a_ring_that_is_always_ready, BRIEFLY),
		CASE_WITH(a_pipe_is_reported_beside_a_ring_that_is_always_ready, FOR_EVER),
		CASE_WITH(no_wait_comes_back_empty_while_a_pipe_is_ready, NO_WAIT),
		CASE_WITH(no_wait_comes_back_empty_while_a_pipe_is_ready, BRIEFLY),
		CASE_WITH(no_wait_comes_back_empty_while_a_pipe_is_ready, FOR_EVER),
		CASE(a_wait_of_no_time_leaves_nothing_out),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
