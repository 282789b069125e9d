/* Half-close, close and reset. */
#include "support/suite.h"

enum { INPUT_EVENTS = POLLIN | POLLRDHUP };
enum { BY_CLOSE, BY_SHUTDOWN };
enum { BY_UNREAD_DATA, BY_ZERO_LINGER };

static void end_connection(int fd, int how)
{
	assert_ok(how == BY_CLOSE ? net.close(fd) : net.shutdown(fd, SHUT_RDWR));
}

static void half_close_leaves_the_other_direction(void)
{
	struct pair pair = open_tight_pair();
	send_text(pair.client, "request");
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_fails(net.send(pair.client, "x", 1, 0), EPIPE);
	expect_text(pair.server, "request");
	expect_end(pair.server);
	expect_end(pair.server);
	assert_int_equal(events_now(pair.server, INPUT_EVENTS | POLLOUT), INPUT_EVENTS | POLLOUT);

	struct task *sender = start_task(send_beyond_buffers, pair.server);
	expect_pattern(pair.client, 0, BEYOND_BUFFERS);
	assert_int_equal(finish_woken(sender), BEYOND_BUFFERS);
	assert_ok(net.shutdown(pair.server, SHUT_WR));
	expect_end(pair.client);
	assert_true(events_now(pair.client, POLLIN) & POLLHUP);
}

static void half_close_wakes_the_peer(int kind)
{
	struct pair pair = open_pair();
	struct task *waiter = start_input_wait(kind, pair.server);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_woken(waiter), 1);
	expect_end(pair.server);
}

static void half_close_of_a_full_connection_needs_no_room(void)
{
	struct pair pair = open_tight_pair();
	size_t sent = fill(pair.client);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

static void all_that_was_sent_precedes_the_end(int how)
{
	struct pair pair = open_tight_pair();
	size_t sent = fill(pair.client);
	end_connection(pair.client, how);
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

/* Programs such as rstream take POLLHUP for a failure, so it must not come while data waits. */
static void hang_up_follows_the_last_byte(int how)
{
	struct pair pair = open_pair();
	send_text(pair.client, "last");
	end_connection(pair.client, how);
	await_bytes(pair.server, 4);
	assert_int_equal(events_now(pair.server, POLLIN), POLLIN);
	expect_text(pair.server, "last");
	expect_end(pair.server);
	eventually(events_now(pair.server, INPUT_EVENTS) == (on_kernel() ? INPUT_EVENTS : INPUT_EVENTS | POLLHUP));
}

static void sends_to_a_closed_peer_fail(void)
{
	struct pair pair = open_pair();
	assert_ok(net.close(pair.server));
	expect_sends_refused(pair.client);
}

static void close_wakes_a_blocked_sender(void)
{
	struct pair pair = open_tight_pair();
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	assert_ok(net.close(pair.server));
	assert_in_range(finish_woken(sender), 1, BEYOND_BUFFERS - 1);
	expect_sends_refused(pair.client);
}

static void an_abortive_close_resets_the_peer(int how)
{
	struct pair pair = open_pair();
	if (how == BY_ZERO_LINGER) {
		set_zero_linger(pair.server);
	} else {
		send_text(pair.client, "unread");
		await_bytes(pair.server, 6);
	}
	assert_ok(net.close(pair.server));
	eventually(events_now(pair.client, POLLIN) == (POLLIN | POLLERR | POLLHUP));
	assert_fails(receive_byte(pair.client), ECONNRESET);
	/* TCP goes on to report end-of-file, which a careless reader would take for a clean end. */
	if (!on_kernel())
		assert_fails(receive_byte(pair.client), ECONNRESET);
	expect_sends_refused(pair.client);
}

static void a_reset_shows_in_so_error(void)
{
	struct pair pair = open_pair();
	set_zero_linger(pair.server);
	assert_ok(net.close(pair.server));
	await_events(pair.client, POLLIN);
	assert_int_equal(get_option(pair.client, SOL_SOCKET, SO_ERROR), ECONNRESET);
	assert_int_equal(get_option(pair.client, SOL_SOCKET, SO_ERROR), 0);
}

static void shutdown_wakes_its_own_reader(int kind)
{
	struct pair pair = open_pair();
	struct task *waiter = start_input_wait(kind, pair.server);
	assert_ok(net.shutdown(pair.server, SHUT_RD));
	assert_int_equal(finish_woken(waiter), 1);
	expect_end(pair.server);
	send_text(pair.server, "still sending");
	expect_text(pair.client, "still sending");
}

static void shutdown_wakes_its_own_sender(void)
{
	struct pair pair = open_tight_pair();
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	long sent = assert_ok(finish_woken(sender));
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(half_close_leaves_the_other_direction),
		CASES_IN_EVERY_WAIT(half_close_wakes_the_peer),
		CASE(half_close_of_a_full_connection_needs_no_room),
		CASE_WITH(all_that_was_sent_precedes_the_end, BY_CLOSE),
		CASE_WITH(all_that_was_sent_precedes_the_end, BY_SHUTDOWN),
		CASE_WITH(hang_up_follows_the_last_byte, BY_CLOSE),
		CASE_WITH(hang_up_follows_the_last_byte, BY_SHUTDOWN),
		CASE(sends_to_a_closed_peer_fail),
		CASE(close_wakes_a_blocked_sender),
		CASE_WITH(an_abortive_close_resets_the_peer, BY_UNREAD_DATA),
		CASE_WITH(an_abortive_close_resets_the_peer, BY_ZERO_LINGER),
		CASE(a_reset_shows_in_so_error),
		CASES_IN_EVERY_WAIT(shutdown_wakes_its_own_reader),
		CASE(shutdown_wakes_its_own_sender),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
