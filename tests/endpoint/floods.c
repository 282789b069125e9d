/* Floods of small messages, long enough for the locks to gain their bias and for the reader to waive the writer's
 * fence. Only then are the fast paths taken. One thread is both ends, so that a flood never sleeps. */
#include "endpoint/harness/suite.h"

#include <string.h>

enum { FLOOD = 6000, BURST_MAX = 8, SMALL_MAX = 160, RARE_SIZE_MAX = 3000, RARITY = 16, LIMIT = 3 };

static struct ends ends;

static void expect_empty_queue(shunt_endpoint *endpoint)
{
	struct shunt_event *event;
	assert_gives(shunt_next(endpoint, &event, 0), -EAGAIN);
}

/* Leaves bytes that are not 0 where later headers will lie. */
static void *reserve_and_fill(size_t size)
{
	void *buffer;
	assert_gives(shunt_reserve(ends.client.connection, size, &buffer), 0);
	return memset(buffer, UINT8_MAX, size);
}

static void send_somehow(struct random *random, size_t number, size_t size)
{
	size_t way = random_below(random, 2 * RARITY), larger = size + random_size(random, RARE_SIZE_MAX);
	if (way == 0) {
		memcpy(reserve_and_fill(larger), pattern_at(number), size);
		assert_gives(shunt_commit(ends.client.connection, size, NULL, SHUNT_QUIET), 0);
		return;
	}
	if (way == 1) {
		reserve_and_fill(larger);
		assert_gives(shunt_commit(ends.client.connection, larger + 1, NULL, SHUNT_QUIET), -EINVAL);
	}
	assert_gives(send_numbered(ends.client, number, size, SHUNT_QUIET), 0);
}

static void flood(struct random *random, size_t count)
{
	for (size_t number = 0; number < count;) {
		size_t sizes[BURST_MAX], burst = 1 + random_below(random, BURST_MAX);
		for (size_t i = 0; i < burst; i++) {
			sizes[i] = random_size(random, random_below(random, RARITY) ? SMALL_MAX : RARE_SIZE_MAX) - 1;
			send_somehow(random, number + i, sizes[i]);
		}
		for (size_t i = 0; i < burst; i++)
			expect_numbered(ends.server, number++, sizes[i]);
		expect_empty_queue(ends.server.endpoint);
		expect_empty_queue(ends.client.endpoint);
	}
}

static long receive_after_sleep(int kind)
{
	if (kind == IN_POLL) {
		struct pollfd polled = { .fd = shunt_descriptor(ends.server.endpoint), .events = POLLIN };
		assert_int_equal(poll(&polled, 1, wait_limit_ms()), 1);
	}
	expect_numbered(ends.server, 0, PING_SIZE);
	return 0;
}

static void a_sleeper_is_woken_after_each_flood(int kind)
{
	struct random random = random_start(1);
	ends = open_ends(ORDERED);
	for (int round = 0; round < scaled(on_path("shm") ? 8 : 1, 100); round++) {
		flood(&random, FLOOD);
		struct task *sleeper = start_blocked(receive_after_sleep, kind);
		assert_gives(send_numbered(ends.client, 0, PING_SIZE, SHUNT_QUIET), 0);
		finish_woken(sleeper);
	}
}

static void the_limit_of_held_messages_holds_after_a_flood(void)
{
	struct shunt_event *held[LIMIT], *event;
	struct random random = random_start(1);
	int status;
	ends = open_ends(ORDERED);
	set_endpoint_option(ends.server.endpoint, SHUNT_HELD_MAX, LIMIT);
	flood(&random, FLOOD);
	for (size_t i = 0; i <= LIMIT; i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, SHUNT_QUIET), 0);
	for (size_t i = 0; i < LIMIT; i++)
		held[i] = hold_event(ends.server.endpoint, SHUNT_EVENT_MESSAGE);
	eventually((status = shunt_next(ends.server.endpoint, &event, 0)) != -EAGAIN);
	assert_gives(status, -ENOBUFS);
	for (size_t i = 0; i < LIMIT; i++)
		shunt_release(held[i]);
	expect_numbered(ends.server, LIMIT, PING_SIZE);
}

static void the_limit_of_pending_operations_holds_after_a_flood(void)
{
	struct random random = random_start(1);
	skip_unless_on("shm"); /* elsewhere a quiet send is pending until it is acknowledged */
	ends = open_ends(ORDERED);
	flood(&random, FLOOD);
	/* The fast path needs spare events. */
	for (size_t i = 0; i < BURST_MAX; i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, 0), 0);
	for (size_t i = 0; i < BURST_MAX; i++)
		expect_done(ends.client, i, 0);
	set_endpoint_option(ends.client.endpoint, SHUNT_PENDING_MAX, LIMIT);
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, SHUNT_QUIET), 0);
	for (size_t i = 0; i < LIMIT; i++)
		assert_gives(send_numbered(ends.client, i, PING_SIZE, 0), 0);
	assert_gives(send_numbered(ends.client, 0, PING_SIZE, SHUNT_QUIET), -EAGAIN);
}

/* Every fetch finds a completion waiting, and between fetches the program posts to a connection that is stuck. */
static void steady_completions_starve_no_message(void)
{
	enum { ROUNDS = 8, FETCHES_MAX = 64 };
	skip_unless_on("shm");
	ends = open_ends(ORDERED);
	struct ends stuck = join_endpoints(ends.client.endpoint, open_endpoint(), ORDERED);
	overfill(stuck.client, SHUNT_QUIET);
	for (size_t round = 0; round < ROUNDS; round++) {
		enum shunt_event_type type = SHUNT_EVENT_DONE;
		assert_gives(send_numbered(ends.server, round, PING_SIZE, SHUNT_QUIET), 0);
		for (int fetches = 0; type != SHUNT_EVENT_MESSAGE; fetches++) {
			assert_in_range(fetches, 0, FETCHES_MAX);
			assert_gives(send_numbered(stuck.client, 0, 1, SHUNT_QUIET), 0);
			assert_gives(send_numbered(ends.client, 0, 1, 0), 0);
			struct shunt_event *event = hold_any_event(ends.client.endpoint);
			type = event->type;
			shunt_release(event);
		}
		expect_done(ends.client, 0, 0);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_sleeper_is_woken_after_each_flood, IN_RECV),
		CASE_WITH(a_sleeper_is_woken_after_each_flood, IN_POLL),
		CASE(the_limit_of_held_messages_holds_after_a_flood),
		CASE(the_limit_of_pending_operations_holds_after_a_flood),
		CASE(steady_completions_starve_no_message),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
