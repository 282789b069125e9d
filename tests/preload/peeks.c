/* MSG_PEEK with MSG_WAITALL waits for all of its bytes, wherever they are, and takes none. */
#include "preload/harness/suite.h"

enum { HALF = 10, HEADER = 2 * HALF, BEYOND_RING = 300 * KIB };
enum { NO_TIME_OUT, LONG_TIME_OUT };
enum { READER_LEAVES, SENDER_LEAVES, READER_STALLS };
enum { SHUTDOWN, CLOSE };

static char bytes[BEYOND_RING];
static size_t wanted = HEADER;

static long peek_at_all(int fd)
{
	return recv(fd, bytes, wanted, MSG_PEEK | MSG_WAITALL);
}

static void expect_peeked(int fd, long result, size_t count)
{
	assert_int_equal(result, count);
	check_pattern(bytes, 0, count);
	expect_pattern(fd, 0, count);
}

static struct task *peek_at_half_a_header(struct pair pair)
{
	send_pattern(pair.client, 0, HALF);
	expect_on_ring(pair.client);
	return start_blocked(peek_at_all, pair.server);
}

static void it_waits_for_the_second_half(int time_out)
{
	struct pair pair = open_pair();
	if (time_out == LONG_TIME_OUT)
		set_timeout(pair.server, SO_RCVTIMEO, case_limit_ms());
	struct task *peeker = peek_at_half_a_header(pair);
	send_pattern(pair.client, HALF, HALF);
	expect_peeked(pair.server, finish_woken(peeker), HEADER);
	expect_on_ring(pair.server);
}

static void it_waits_across_the_return_to_tcp(int cause)
{
	struct pair pair = open_pair();
	uint64_t by_tcp = tcp_bytes_received(pair.server);
	struct task *peeker = peek_at_half_a_header(pair);
	if (cause != READER_STALLS)
		leave_ring(cause == READER_LEAVES ? pair.server : pair.client);
	eventually(!on_preload() || tcp_bytes_received(pair.server) == by_tcp + HALF);
	await_blocked(peeker);
	send_pattern(pair.client, HALF, HALF);
	expect_peeked(pair.server, finish_woken(peeker), HEADER);
	expect_working(pair);
}

/* On TCP too, a peek can see only what the receive buffer holds. */
static struct pair open_roomy_pair(void)
{
	int listener = new_listener(), size = 2 * BEYOND_RING;
	if (setsockopt(listener, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) < 0)
		set_option(listener, SOL_SOCKET, SO_RCVBUF, size);
	if (get_option(listener, SOL_SOCKET, SO_RCVBUF) < 2 * size)
		skip_for_lack_of("a high enough net.core.rmem_max");
	return join(new_socket(), listener);
}

static void it_may_ask_for_more_than_the_ring_holds(void)
{
	struct pair pair = open_roomy_pair();
	wanted = BEYOND_RING;
	struct task *peeker = peek_at_half_a_header(pair);
	send_pattern(pair.client, HALF, BEYOND_RING - HALF - 1);
	await_blocked(peeker);
	send_pattern(pair.client, BEYOND_RING - 1, 1);
	expect_peeked(pair.server, finish_woken(peeker), BEYOND_RING);
	expect_working(pair);
}

static void a_time_out_gives_what_there_is(void)
{
	struct pair pair = open_pair();
	set_timeout(pair.server, SO_RCVTIMEO, MOMENT_MS);
	send_pattern(pair.client, 0, HALF);
	expect_on_ring(pair.client);
	int64_t start = now_ms();
	long result = peek_at_all(pair.server);
	expect_moment_passed(start);
	expect_peeked(pair.server, result, HALF);
}

static void the_end_gives_what_there_is(int how)
{
	struct pair pair = open_pair();
	struct task *peeker = peek_at_half_a_header(pair);
	assert_ok(how == SHUTDOWN ? shutdown(pair.client, SHUT_WR) : close(pair.client));
	expect_peeked(pair.server, finish_woken(peeker), HALF);
	expect_end(pair.server);
}

static void a_senders_death_gives_what_there_is(void)
{
	struct peer sender = start_stopped_sender(HALF);
	struct task *peeker = start_blocked(peek_at_all, sender.fd);
	kill_child(sender.pid);
	expect_peeked(sender.fd, finish_woken(peeker), HALF);
	expect_end(sender.fd);
}

static void a_restarting_handler_gives_what_there_is(void)
{
	struct peer sender = start_stopped_sender(HALF);
	count_signals(SIGUSR1);
	struct task *peeker = start_blocked(peek_at_all, sender.fd);
	assert_int_equal(pthread_kill(peeker->thread, SIGUSR1), 0);
	expect_peeked(sender.fd, finish_woken(peeker), HALF);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(it_waits_for_the_second_half, NO_TIME_OUT),
		CASE_WITH(it_waits_for_the_second_half, LONG_TIME_OUT),
		CASE_WITH(it_waits_across_the_return_to_tcp, READER_LEAVES),
		CASE_WITH(it_waits_across_the_return_to_tcp, SENDER_LEAVES),
		CASE_WITH(it_waits_across_the_return_to_tcp, READER_STALLS),
		CASE(it_may_ask_for_more_than_the_ring_holds),
		CASE(a_time_out_gives_what_there_is),
		CASE_WITH(the_end_gives_what_there_is, SHUTDOWN),
		CASE_WITH(the_end_gives_what_there_is, CLOSE),
		CASE(a_senders_death_gives_what_there_is),
		CASE(a_restarting_handler_gives_what_there_is),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
