/* A socket that is shut both ways keeps its unread bytes for a reader that cannot see the ring. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/wait.h>

enum { SENT = 20000 };
enum { BEFORE_THE_SHUTDOWN, AFTER_THE_SHUTDOWN };

static struct gate sent, shut;

static FILE *open_stream(int fd)
{
	static FILE *volatile stream; /* kept, so that it is not reported as a leak */
	assert_non_null(stream = fdopen(fd, "r"));
	return stream;
}

/* Returns the error that follows the bytes, or 0 for a clean end. */
static int read_all_that_was_sent(FILE *stream)
{
	static char bytes[SENT + 1];
	assert_int_equal(fread(bytes, 1, sizeof bytes, stream), SENT);
	int error = ferror(stream) ? errno : 0;
	check_pattern(bytes, 0, SENT);
	return error;
}

/* Whether the sender replayed in time is up to the host's scheduler. */
static void shut_down_after_replay(int fd)
{
	assert_ok(shutdown(fd, SHUT_RDWR));
	if (bytes_in_kernel(fd) < SENT) {
		mark_inconclusive();
		exit_child();
	}
}

static void send_before_and_after(int fd)
{
	send_pattern(fd, 0, SENT);
	expect_on_ring(fd);
	open_gate(sent);
	pass_gate(shut);
	send_text(fd, "late");
	wait_to_be_killed();
}

static void a_later_write_resets(void)
{
	sent = new_gate();
	shut = new_gate();
	struct peer peer = start_warm_peer(NULL, send_before_and_after);
	pass_gate(sent);
	shut_down_after_replay(peer.fd);
	FILE *stream = open_stream(peer.fd);
	open_gate(shut);
	while (!(events_now(peer.fd, 0) & POLLERR))
		sleep_ms(1);
	assert_int_equal(read_all_that_was_sent(stream), ECONNRESET);
}

/* One service thread serves both ends here, so the shutdown must not keep it from replaying. */
static void unsent_bytes_and_unread_ones_both_arrive(void)
{
	struct pair pair = open_pair();
	send_pattern(pair.client, 0, SENT);
	size_t reply_size = fill(pair.server);
	shut_down_after_replay(pair.server);
	assert_int_equal(read_all_that_was_sent(open_stream(pair.server)), 0);
	assert_int_equal(count_until_clean_end(pair.client), reply_size);
}

static void a_stopped_senders_bytes_arrive(int opened)
{
	struct peer sender = start_stopped_sender(SENT);
	FILE *stream = opened == BEFORE_THE_SHUTDOWN ? open_stream(sender.fd) : NULL;
	assert_ok(shutdown(sender.fd, SHUT_RDWR));
	assert_int_equal(read_all_that_was_sent(stream ? stream : open_stream(sender.fd)), 0);
}

static void stop_and_then_read(int fd)
{
	static char bytes[64 * KIB];
	ssize_t count;
	send_pattern(fd, 0, SENT);
	assert_ok(raise(SIGSTOP));
	while ((count = read(fd, bytes, sizeof bytes)) > 0)
		;
	_exit(count < 0 ? errno : 0);
}

/* The refill discards the reply, so neither end may see a clean end. */
static void a_refill_that_costs_unsent_bytes_resets_both_ends(void)
{
	struct peer sender = start_warm_peer(NULL, stop_and_then_read);
	await_stop(sender.pid);
	expect_on_ring(sender.fd);
	const int in_kernel = bytes_in_kernel(sender.fd);
	int expected = in_kernel ? 0 : ECONNRESET;
	if (on_preload() && in_kernel)
		mark_inconclusive();
	fill(sender.fd);
	assert_ok(shutdown(sender.fd, SHUT_RDWR));
	assert_int_equal(read_all_that_was_sent(open_stream(sender.fd)), expected);
	continue_child(sender.pid);
	assert_int_equal(reap_child(sender.pid, wait_limit_ms()), W_EXITCODE(expected, 0));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_later_write_resets),
		CASE(unsent_bytes_and_unread_ones_both_arrive),
		CASE_WITH(a_stopped_senders_bytes_arrive, BEFORE_THE_SHUTDOWN),
		CASE_WITH(a_stopped_senders_bytes_arrive, AFTER_THE_SHUTDOWN),
		CASE(a_refill_that_costs_unsent_bytes_resets_both_ends),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
