/* However a program ends or lets go of a socket, the peer sees what TCP would show it. */
#include "preload/harness/suite.h"

#include <sys/wait.h>

enum { EXIT, UNDERSCORE_EXIT, CAPITAL_EXIT, QUICK_EXIT, SYSCALL_EXIT, PTHREAD_EXIT, UNHANDLED_SIGNAL };
enum { BEFORE_THE_SWITCH, ON_THE_RING };
enum { UNREAD = 60 * KIB };

static int ending, lingering_fd;

static void end_process(void)
{
	switch (ending) {
	case EXIT:
		exit(EXIT_SUCCESS);
	case UNDERSCORE_EXIT:
		_exit(EXIT_SUCCESS);
	case CAPITAL_EXIT:
		_Exit(EXIT_SUCCESS);
	case QUICK_EXIT:
		quick_exit(EXIT_SUCCESS);
	case SYSCALL_EXIT:
		syscall(SYS_exit_group, EXIT_SUCCESS);
		break;
	case PTHREAD_EXIT:
		pthread_exit(NULL);
	default:
		raise(SIGTERM);
	}
}

static void send_and_end(int fd)
{
	send_pattern(fd, 0, UNREAD);
	expect_on_ring(fd);
	end_process();
}

static void bytes_sent_before_the_end_arrive(int how)
{
	if (how == PTHREAD_EXIT && sanitized())
		skip_by_design("one sanitizer has a thread that never ends, and the other reports a leak");
	ending = how;
	struct peer peer = start_warm_peer(NULL, send_and_end);
	assert_int_equal(reap_child(peer.pid, wait_limit_ms()), how == UNHANDLED_SIGNAL ? SIGTERM : 0);
	assert_int_equal(count_until_clean_end(peer.fd), UNREAD);
}

static void say_goodbye(void)
{
	send_text(lingering_fd, "goodbye");
}

static void register_goodbye(void)
{
	assert_int_equal(atexit(say_goodbye), 0);
}

static void send_and_exit(int fd)
{
	lingering_fd = fd;
	send_by_ring(fd, "and ");
	exit(EXIT_SUCCESS);
}

/* Registered first, it runs after any handler of the preload's. */
static void an_exit_handler_may_still_write(void)
{
	struct peer peer = start_warm_peer(register_goodbye, send_and_exit);
	expect_success(peer.pid);
	expect_text(peer.fd, "and goodbye");
	expect_end(peer.fd);
}

static void end_without_reading(int fd)
{
	await_bytes(fd, 1);
	expect_on_ring(fd);
	end_process();
}

static void an_end_with_unread_bytes_resets(int how)
{
	ending = how;
	struct peer peer = start_warm_peer(NULL, end_without_reading);
	send_text(peer.fd, "x");
	expect_success(peer.pid);
	assert_fails(receive_byte(peer.fd), ECONNRESET);
}

static struct gate stopped;

static void read_to_the_end(int fd)
{
	open_gate(stopped);
	assert_int_equal(count_until_clean_end(fd), UNREAD);
}

static void a_close_needs_nothing_of_a_stopped_peer(void)
{
	stopped = new_gate();
	struct peer peer = start_warm_peer(NULL, read_to_the_end);
	pass_gate(stopped);
	stop_child(peer.pid);
	send_pattern(peer.fd, 0, UNREAD);
	expect_on_ring(peer.fd);
	assert_ok(close(peer.fd));
	continue_child(peer.pid);
	expect_success(peer.pid);
}

static void expect_linger(int fd, struct linger expected)
{
	struct linger actual;
	assert_ok(getsockopt(fd, SOL_SOCKET, SO_LINGER, &actual, &(socklen_t){ sizeof actual }));
	assert_int_equal(actual.l_onoff, expected.l_onoff);
	assert_int_equal(actual.l_linger, expected.l_linger);
}

static struct pair open_pair_with_linger(int when, struct linger linger)
{
	struct pair pair = when == ON_THE_RING ? open_pair() : open_cold_pair();
	expect_linger(pair.client, (struct linger){ 0 });
	assert_ok(setsockopt(pair.client, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
	warm_up(pair);
	expect_linger(pair.client, linger);
	return pair;
}

static void a_zero_linger_resets(int when)
{
	struct pair pair = open_pair_with_linger(when, (struct linger){ .l_onoff = 1 });
	assert_ok(close(pair.client));
	assert_fails(receive_byte(pair.server), ECONNRESET);
}

static void a_long_linger_delivers(int when)
{
	struct linger linger = { .l_onoff = 1, .l_linger = 7 };
	struct pair pair = open_pair_with_linger(when, linger);
	send_by_ring(pair.client, "last words");
	assert_ok(shutdown(pair.client, SHUT_WR));
	expect_linger(pair.client, linger);
	assert_ok(close(pair.client));
	expect_text(pair.server, "last words");
	expect_end(pair.server);
}

static void turn_linger_off_and_send(int fd)
{
	assert_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger)));
	follow_warm_up(fd);
	send_by_ring(fd, "x");
	raise(SIGKILL);
}

/* The reader goes round the preload, and so has only the reset to tell it that the ring held more. */
static void turning_linger_off_gives_no_false_clean_end(void)
{
	char byte;
	struct peer peer = start_warm_peer(NULL, turn_linger_off_and_send);
	lead_warm_up(peer.fd);
	assert_int_equal(reap_child(peer.pid, wait_limit_ms()), SIGKILL);
	long result = raw_call(SYS_read, peer.fd, (long)&byte, 1);
	if (result != 1)
		assert_fails(result, ECONNRESET);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(bytes_sent_before_the_end_arrive, EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, UNDERSCORE_EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, CAPITAL_EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, QUICK_EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, SYSCALL_EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, PTHREAD_EXIT),
		CASE_WITH(bytes_sent_before_the_end_arrive, UNHANDLED_SIGNAL),
		CASE(an_exit_handler_may_still_write),
		CASE_WITH(an_end_with_unread_bytes_resets, EXIT),
		CASE_WITH(an_end_with_unread_bytes_resets, UNDERSCORE_EXIT),
		CASE(a_close_needs_nothing_of_a_stopped_peer),
		CASE_WITH(a_zero_linger_resets, BEFORE_THE_SWITCH),
		CASE_WITH(a_zero_linger_resets, ON_THE_RING),
		CASE_WITH(a_long_linger_delivers, BEFORE_THE_SWITCH),
		CASE_WITH(a_long_linger_delivers, ON_THE_RING),
		CASE(turning_linger_off_gives_no_false_clean_end),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
