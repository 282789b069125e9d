/* Without --eager, busy is a rate and not a count. Pauses keep the rate low, and a slow host can only lower it. */
#include "preload/harness/suite.h"

/* At two calls a round: under the 400 a second that moving takes, and the 200 that staying does. */
enum { TOO_SLOW_TO_MOVE_MS = 7, TOO_SLOW_TO_STAY_MS = 20 };
/* Well beyond the 256 calls after which a busy connection moves. */
enum { TRICKLE_ROUNDS = 200 };
/* Longer than any of the library's periodic timers. */
enum { WATCH_MS = 300 };

struct footprint {
	int threads, descriptors;
};

static long do_nothing(int fd)
{
	return fd;
}

static struct footprint footprint(void)
{
	if (sanitized()) /* ThreadSanitizer starts a thread of its own beside the process's first, and keeps it */
		finish_task(start_task(do_nothing, 0));
	return (struct footprint){ running_threads(), open_descriptors() };
}

static bool has_only(struct footprint before, int programs_descriptors)
{
	return running_threads() <= before.threads && open_descriptors() == before.descriptors + programs_descriptors &&
	       ring_mappings() == 0;
}

static uint64_t tcp_traffic(int fd)
{
	return tcp_bytes_sent(fd) + tcp_bytes_received(fd);
}

static bool pings_over_tcp(int fd)
{
	uint64_t before = tcp_traffic(fd);
	ping(fd, 1);
	return tcp_traffic(fd) == before + 2 * PING_SIZE;
}

static void a_trickle_never_moves(void)
{
	struct footprint before = footprint();
	struct peer peer = start_peer(NULL, echo_until_end);
	for (int round = 0; round < TRICKLE_ROUNDS; round++) {
		assert_true(pings_over_tcp(peer.fd));
		sleep_ms(TOO_SLOW_TO_MOVE_MS);
	}
	assert_true(has_only(before, 1));
	finish_peer(peer);
}

static struct peer start_busy_peer(void)
{
	struct peer peer = start_warm_peer(NULL, echo_until_end);
	ping(peer.fd, 10);
	expect_on_ring(peer.fd);
	return peer;
}

static void a_connection_that_slows_to_a_trickle_returns(void)
{
	struct footprint before = footprint();
	struct peer peer = start_busy_peer();
	eventually((sleep_ms(TOO_SLOW_TO_STAY_MS), pings_over_tcp(peer.fd) && has_only(before, 1)));
	finish_peer(peer);
}

static void expect_one_sleep(int fd, enum wait_kind kind)
{
	enum { FOR_PAGE_FAULTS = 1 };
	set_timeout(fd, SO_RCVTIMEO, WATCH_MS);
	long before = sleeps_of_this_thread();
	if (kind == IN_RECV)
		assert_fails(receive_byte(fd), EAGAIN);
	else
		assert_int_equal(wait_for_any(kind, &fd, 1, POLLIN, WATCH_MS), 0);
	assert_in_range(sleeps_of_this_thread() - before, 0, 1 + FOR_PAGE_FAULTS);
	set_timeout(fd, SO_RCVTIMEO, 0);
}

/* The program makes no call on the socket until all has been given back. */
static void a_connection_that_falls_silent_costs_nothing(void)
{
	struct footprint before = footprint();
	struct peer peer = start_busy_peer();
	eventually(has_only(before, 1));
	expect_one_sleep(peer.fd, IN_RECV);
	expect_one_sleep(peer.fd, IN_POLL);
	expect_one_sleep(peer.fd, IN_EPOLL);
	assert_true(pings_over_tcp(peer.fd));
	finish_peer(peer);
}

static void a_quiet_connection_returns_while_a_busy_one_stays(void)
{
	enum { MAPPINGS_OF_A_PAIR = 2 };
	struct pair quiet = open_pair(), busy = open_pair();
	for (int64_t began = now_ms(); ring_mappings() > MAPPINGS_OF_A_PAIR;) {
		for (int round = 0; round < 100; round++)
			expect_working(busy);
		pause_or_give_up(began, "the quiet connection has returned", __FILE__, __LINE__);
	}
	expect_working(busy);
	expect_on_ring(busy.client);
	uint64_t before = tcp_traffic(quiet.client);
	expect_working(quiet);
	assert_true(tcp_traffic(quiet.client) > before);
	warm_up(quiet);
	send_by_ring(quiet.client, "busy again");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_trickle_never_moves),
		CASE(a_connection_that_slows_to_a_trickle_returns),
		CASE(a_connection_that_falls_silent_costs_nothing),
		CASE(a_quiet_connection_returns_while_a_busy_one_stays),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
