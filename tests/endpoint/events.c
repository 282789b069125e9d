/* Waiting for events, holding them, and the descriptor that announces them. */
#include "endpoint/harness/suite.h"

#include <signal.h>
#include <string.h>

static struct ends ends;

/* By libc's own calls: the descriptor is the kernel's. */
static bool readable(enum wait_kind kind, shunt_endpoint *endpoint, int timeout_ms)
{
	int fd = shunt_descriptor(endpoint);
	if (kind == IN_POLL)
		return assert_ok(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms));
	fd_set set;
	assert_in_range(fd, 0, FD_SETSIZE - 1);
	FD_ZERO(&set);
	FD_SET(fd, &set);
	struct timeval limit = { .tv_sec = timeout_ms / 1000, .tv_usec = timeout_ms % 1000 * 1000L };
	return assert_ok(select(fd + 1, &set, NULL, NULL, &limit));
}

/* As an event loop would: it sleeps only on the descriptor. */
static struct shunt_event take_when_readable(enum wait_kind kind, shunt_endpoint *endpoint)
{
	struct shunt_event *event;
	int status;
	do {
		assert_true(readable(kind, endpoint, wait_limit_ms()));
		status = shunt_next(endpoint, &event, 0);
	} while (status == -EAGAIN);
	assert_gives(status, 0);
	struct shunt_event copy = *event;
	shunt_release(event);
	return copy;
}

static bool settled(shunt_endpoint *endpoint)
{
	struct shunt_event *event;
	assert_gives(shunt_next(endpoint, &event, 0), -EAGAIN);
	return !readable(IN_POLL, endpoint, MOMENT_MS);
}

static long next_at_server(int timeout_ms)
{
	struct shunt_event *event;
	int status = shunt_next(ends.server.endpoint, &event, timeout_ms);
	if (status == 0)
		shunt_release(event);
	return status;
}

static void do_nothing(int signal)
{
	(void)signal;
}

static void an_empty_queue_keeps_the_time_out(void)
{
	ends = open_ends(ORDERED);
	assert_gives(next_at_server(0), -EAGAIN);
	int64_t start = now_ms();
	assert_gives(next_at_server(MOMENT_MS), -EAGAIN);
	expect_moment_passed(start);
}

static void looking_is_enough_to_receive(void)
{
	ends = open_ends(ORDERED);
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, SHUNT_QUIET), 0);
	eventually(next_at_server(0) == 0);
}

static void every_sleeper_is_woken(void)
{
	enum { SLEEPERS = 4 };
	struct task *sleepers[SLEEPERS];
	ends = open_ends(ORDERED);
	for (size_t i = 0; i < SLEEPERS; i++)
		sleepers[i] = start_blocked(next_at_server, -1);
	for (size_t i = 0; i < SLEEPERS; i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, SHUNT_QUIET), 0);
	for (size_t i = 0; i < SLEEPERS; i++)
		assert_gives(finish_woken(sleepers[i]), 0);
}

static void another_threads_completion_wakes_a_sleeper(void)
{
	ends = open_ends(ORDERED);
	struct task *sleeper = start_blocked(next_at_server, -1);
	assert_gives(send_numbered(ends.server, 0, PING_SIZE, 0), 0);
	assert_gives(finish_woken(sleeper), 0);
}

static void a_signal_handler_interrupts_the_wait(int flags)
{
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = flags }, NULL));
	ends = open_ends(ORDERED);
	struct task *sleeper = start_blocked(next_at_server, -1);
	assert_int_equal(pthread_kill(sleeper->thread, SIGUSR1), 0);
	assert_gives(finish_woken(sleeper), -EINTR);
	expect_talking(ends);
}

/* Far more passes meanwhile than any ring holds. */
static void held_messages_stay_valid_and_hold_up_nothing(void)
{
	enum { HELD = 200, SIZE = 20000, STRIDE = 7 };
	struct shunt_event *held[HELD];
	ends = open_ends(ORDERED);
	for (size_t i = 0; i < HELD; i++) {
		assert_gives(send_numbered(ends.client, i, SIZE, SHUNT_QUIET), 0);
		held[i] = hold_event(ends.server.endpoint, SHUNT_EVENT_MESSAGE);
		memset(held[i]->scratch, (int)i, sizeof held[i]->scratch);
	}
	shunt_disconnect(ends.server.connection);
	expect_event(ends.client, SHUNT_EVENT_CLOSED, 0);
	for (size_t step = 0; step < HELD; step++) {
		size_t i = step * STRIDE % HELD;
		check_pattern(held[i]->data, i, SIZE);
		expect_filled(held[i]->scratch, (uint8_t)i, sizeof held[i]->scratch);
		assert_string_equal(shunt_path(held[i]->connection), test_path());
		shunt_release(held[i]);
	}
}

static void holding_too_many_messages_loses_none(void)
{
	enum { LIMIT = 3 };
	struct shunt_event *held[LIMIT];
	ends = open_ends(ORDERED);
	set_endpoint_option(ends.server.endpoint, SHUNT_HELD_MAX, LIMIT);
	for (size_t i = 0; i <= LIMIT; i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, SHUNT_WAIT), 0);
	for (size_t i = 0; i < LIMIT; i++)
		held[i] = hold_event(ends.server.endpoint, SHUNT_EVENT_MESSAGE);
	assert_gives(next_at_server(wait_limit_ms()), -ENOBUFS);
	shunt_release(held[1]);
	expect_numbered(ends.server, LIMIT, PING_SIZE);
	/* Closing frees the other two events, or the leak checker would report them. */
	shunt_close(ends.server.endpoint);
}

static void the_descriptor_announces_every_kind_of_event(int kind)
{
	shunt_endpoint *client = open_endpoint(), *server = open_endpoint();
	assert_true(is_close_on_exec(shunt_descriptor(server)));
	assert_false(readable(kind, server, 0));
	ends.client = start_connect(client, shunt_uri(server), ORDERED);
	struct shunt_event request = take_when_readable(kind, server);
	assert_gives(shunt_accept(request.connection, NULL), 0);
	assert_int_equal(take_when_readable(kind, server).type, SHUNT_EVENT_CONNECTED);
	assert_int_equal(take_when_readable(kind, client).type, SHUNT_EVENT_CONNECTED);
	eventually(settled(client) && settled(server));
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, 0), 0);
	assert_int_equal(take_when_readable(kind, client).type, SHUNT_EVENT_DONE);
	assert_int_equal(take_when_readable(kind, server).type, SHUNT_EVENT_MESSAGE);
	eventually(settled(client) && settled(server));
	shunt_disconnect(request.connection);
	assert_int_equal(take_when_readable(kind, client).type, SHUNT_EVENT_CLOSED);
	eventually(settled(client));
}

static void the_descriptor_shows_events_older_than_itself(void)
{
	enum { COUNT = 100 };
	ends = open_ends(ORDERED);
	for (size_t i = 0; i < COUNT; i++)
		assert_gives(send_numbered(ends.client, i, i, SHUNT_WAIT), 0);
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(take_when_readable(IN_POLL, ends.server.endpoint).size, i);
	eventually(settled(ends.server.endpoint));
}

static long echo_by_descriptor(struct peer *peer, long rounds)
{
	for (long round = 0; round < rounds; round++) {
		assert_int_equal(take_when_readable(IN_POLL, peer->end.endpoint).type, SHUNT_EVENT_MESSAGE);
		assert_gives(send_numbered(peer->end, round, PING_SIZE, SHUNT_QUIET), 0);
	}
	return 0;
}

/* This end mixes the two kinds of wait, so the descriptor must stay right across a sleep in shunt_next. */
static void no_wake_up_is_lost(void)
{
	struct peer *peer = start_peer();
	struct end end = connect_to_peer(open_endpoint(), peer, ORDERED);
	struct random random = random_start(1);
	int rounds = scaled(3000, 200000);
	begin_in_peer(peer, echo_by_descriptor, rounds);
	for (int round = 0; round < rounds; round++) {
		assert_gives(send_numbered(end, round, PING_SIZE, SHUNT_QUIET), 0);
		if (random_below(&random, 2))
			expect_numbered(end, round, PING_SIZE);
		else
			assert_int_equal(take_when_readable(IN_POLL, end.endpoint).type, SHUNT_EVENT_MESSAGE);
	}
	finish_in_peer(peer);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(an_empty_queue_keeps_the_time_out),
		CASE(looking_is_enough_to_receive),
		CASE(every_sleeper_is_woken),
		CASE(another_threads_completion_wakes_a_sleeper),
		CASE_WITH(a_signal_handler_interrupts_the_wait, 0),
		CASE_WITH(a_signal_handler_interrupts_the_wait, SA_RESTART),
		CASE(held_messages_stay_valid_and_hold_up_nothing),
		CASE(holding_too_many_messages_loses_none),
		CASE_WITH(the_descriptor_announces_every_kind_of_event, IN_POLL),
		CASE_WITH(the_descriptor_announces_every_kind_of_event, IN_SELECT),
		CASE(the_descriptor_shows_events_older_than_itself),
		CASE(no_wake_up_is_lost),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
