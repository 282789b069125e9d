/* A reader that does not read holds a writer up only when it would on TCP, whose buffers hold more than the ring. */
#include "preload/harness/suite.h"

enum { BEYOND_RING = 600 * KIB, LINE = 120 };
enum { BLOCKING, WITH_TIME_OUT, NONBLOCKING };

static struct pair open_pair_to_write(int mode)
{
	struct pair pair = open_pair();
	if (mode == WITH_TIME_OUT)
		set_timeout(pair.client, SO_SNDTIMEO, 1);
	set_nonblocking(pair.client, mode == NONBLOCKING);
	send_by_ring(pair.client, "unread");
	return pair;
}

static void expect_delivery(struct pair pair, size_t count)
{
	assert_ok(close(pair.client));
	expect_text(pair.server, "unread");
	assert_int_equal(count_until_clean_end(pair.server), count);
}

static void a_large_write_is_accepted_whole(int mode)
{
	struct pair pair = open_pair_to_write(mode);
	send_pattern(pair.client, 0, BEYOND_RING);
	expect_delivery(pair, BEYOND_RING);
}

static void many_small_writes_are_all_accepted(int mode)
{
	struct pair pair = open_pair_to_write(mode);
	for (size_t at = 0; at < BEYOND_RING; at += LINE)
		send_pattern(pair.client, at, LINE);
	expect_delivery(pair, BEYOND_RING);
}

static void stop_then_read(int fd)
{
	assert_ok(raise(SIGSTOP));
	assert_int_equal(count_until_clean_end(fd), BEYOND_RING);
}

static void a_large_write_needs_nothing_of_the_readers_process(void)
{
	struct peer reader = start_warm_peer(NULL, stop_then_read);
	await_stop(reader.pid);
	send_pattern(reader.fd, 0, LINE);
	expect_on_ring(reader.fd);
	send_pattern(reader.fd, LINE, BEYOND_RING - LINE);
	assert_ok(close(reader.fd));
	continue_child(reader.pid);
	expect_success(reader.pid);
}

static void a_time_out_gives_a_short_count_and_then_eagain(void)
{
	struct pair pair = open_tight_pair();
	set_timeout(pair.client, SO_SNDTIMEO, MOMENT_MS);
	send_by_ring(pair.client, "unread");
	size_t sent = 0;
	for (ssize_t count = 0; count >= 0;) {
		sent += (size_t)count;
		int64_t start = now_ms();
		count = send(pair.client, pattern_at(sent), BEYOND_BUFFERS, 0);
		if (count < 0)
			assert_fails(count, EAGAIN);
		else
			assert_in_range(count, 1, BEYOND_BUFFERS - 1);
		expect_moment_passed(start);
	}
	assert_true(sent > 0);
	expect_delivery(pair, sent);
}

#define CASES_IN_EACH_MODE(function)                                                                                   \
	CASE_WITH(function, BLOCKING), CASE_WITH(function, WITH_TIME_OUT), CASE_WITH(function, NONBLOCKING)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_EACH_MODE(a_large_write_is_accepted_whole),
		CASES_IN_EACH_MODE(many_small_writes_are_all_accepted),
		CASE(a_large_write_needs_nothing_of_the_readers_process),
		CASE(a_time_out_gives_a_short_count_and_then_eagain),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
