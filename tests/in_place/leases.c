/* Small accesses that a target serves from the ring for as long as it polls. One thread drives both ends, so that the
 * target polls at the right moments on a busy host too. */
#include "endpoint/harness/suite.h"

#include <string.h>

#include "in_place/slow_polls.h"
#include "support/random.h"

enum { SMALL = 64, LARGE = 64 * KIB, IN_A_ROW = 100 };

static struct ends ends;
static uint8_t local[2 * LARGE], remote[LARGE];
static struct shunt_access whole;
static bool target_polls = true;

static void post(enum operation operation, size_t local_offset, size_t remote_offset, size_t size)
{
	struct shunt_event *event;
	struct shunt_access access = whole;
	access.local_offset = local_offset;
	access.remote_offset = remote_offset;
	access.size = size;
	assert_gives(post_access(&(struct initiator){ .end = ends.client }, operation, access), 0);
	if (target_polls)
		assert_gives(shunt_next(ends.server.endpoint, &event, 0), -EAGAIN);
}

/* Writes new bytes and reads them back. Returns the way of the put. */
static enum shunt_way put_and_get(void)
{
	static size_t round;
	memcpy(local, pattern_at(++round % KIB), SMALL);
	post(PUT, 0, 0, SMALL);
	enum shunt_way way = expect_done(ends.client, 0, 0).way;
	memset(local, 0, SMALL);
	post(GET, 0, 0, SMALL);
	expect_done(ends.client, 0, 0);
	check_pattern(local, round % KIB, SMALL);
	return way;
}

static void start_lease(void)
{
	shunt_region *region;
	skip_without_cross_process_copies();
	ends = open_ends(ORDERED);
	assert_gives(shunt_register(ends.server.endpoint, remote, sizeof remote, ALL_RIGHTS, &region), 0);
	whole = (struct shunt_access){ .remote = shunt_handle_of(region), .context = tag(0) };
	assert_gives(shunt_register(ends.client.endpoint, local, sizeof local, 0, &whole.local), 0);
	assert_int_equal(put_and_get(), SHUNT_WAY_KERNEL);
	while (put_and_get() != SHUNT_WAY_SERVED)
		;
}

static unsigned slow_polls(void)
{
	return slow_polls_of(ends.server.endpoint) + slow_polls_of(ends.client.endpoint);
}

/* Each end first polls in vain, as one that spins does: that sets its fast path up. */
static bool is_served_fast(enum operation operation)
{
	struct shunt_event *event;
	assert_gives(shunt_next(ends.server.endpoint, &event, 0), -EAGAIN);
	target_polls = false;
	post(operation, 0, 0, SMALL);
	target_polls = true;
	if (shunt_next(ends.client.endpoint, &event, 0) == 0) { /* by the kernel, or by the target's service thread */
		shunt_release(event);
		return false;
	}
	const unsigned before = slow_polls();
	assert_gives(shunt_next(ends.server.endpoint, &event, 0), -EAGAIN);
	return expect_done(ends.client, 0, 0).way == SHUNT_WAY_SERVED && slow_polls() == before;
}

/* The fast path needs the bias of each end's lock, which polling earns. */
static bool new_lease_is_served_fast(void)
{
	enum { POLLS_FOR_BIAS = 1100 };
	struct shunt_event *event;
	start_lease();
	for (int i = 0; i < 2 * POLLS_FOR_BIAS; i++)
		assert_gives(shunt_next((i % 2 ? ends.client : ends.server).endpoint, &event, 0), -EAGAIN);
	const bool is_fast = is_served_fast(PUT) && is_served_fast(GET) && is_served_fast(PUT);
	shunt_close(ends.client.endpoint);
	shunt_close(ends.server.endpoint);
	return is_fast;
}

/* A lease that serves so little ends at its first review, which on a busy host may come before the accesses do. */
static void served_accesses_take_the_fast_path_at_both_ends(void)
{
	if (sanitized())
		skip_by_design("a sanitizer makes the polls outlast the lease");
	eventually(new_lease_is_served_fast());
}

static void accesses_go_on_when_the_target_stops_polling(void)
{
	start_lease();
	target_polls = false;
	while (put_and_get() != SHUNT_WAY_KERNEL)
		;
	for (int i = 0; i < scaled(2000, 100000); i++)
		assert_int_equal(put_and_get(), SHUNT_WAY_KERNEL);
}

static void a_large_put_does_not_overtake_a_served_one(void)
{
	start_lease();
	target_polls = false;
	memset(local, 1, LARGE);
	memset(local + LARGE, 2, LARGE);
	for (int i = 0; i < IN_A_ROW; i++)
		post(PUT, 0, 0, SMALL);
	post(PUT, LARGE, 0, LARGE);
	for (int i = 0; i < IN_A_ROW; i++)
		expect_done(ends.client, 0, 0);
	assert_int_equal(expect_done(ends.client, 0, 0).way, SHUNT_WAY_KERNEL);
	expect_filled(remote, 2, LARGE);
}

/* The initiator sleeps, and is woken for the lease's end before the target's service thread has served the put.
 * Each round has new ends, since on a slow host leases do not pay, and a connection asks for them ever less often. */
static void a_waiting_put_completes_when_the_target_stops_polling(void)
{
	for (int round = 0; round < scaled(30, 300); round++) {
		start_lease();
		struct shunt_access access = whole;
		access.size = SMALL;
		access.flags = SHUNT_WAIT;
		assert_gives(shunt_put(ends.client.connection, &access), 0);
		shunt_close(ends.client.endpoint);
		shunt_close(ends.server.endpoint);
	}
}

static void accesses_go_on_while_the_target_has_reserved_a_message(void)
{
	void *buffer;
	start_lease();
	target_polls = false;
	assert_gives(shunt_reserve(ends.server.connection, SMALL, &buffer), 0);
	while (put_and_get() != SHUNT_WAY_KERNEL)
		;
}

static void a_wrong_access_is_refused(int operation)
{
	start_lease();
	post(operation, 0, LARGE - SMALL + 1, SMALL);
	expect_done(ends.client, 0, -ERANGE);
	expect_filled(remote + SMALL, 0, LARGE - SMALL);
}

static void a_served_access_reports_its_size(int operation)
{
	struct shunt_event done;
	do {
		start_lease();
		post(operation, 0, 0, SMALL);
		done = expect_done(ends.client, 0, 0);
		assert_int_equal(done.size, SMALL);
		shunt_close(ends.client.endpoint);
		shunt_close(ends.server.endpoint);
	} while (done.way != SHUNT_WAY_SERVED);
}

/* Each put has a place of its own, which a get then reads back. A message follows some bursts. */
static void run_burst(struct random *random)
{
	enum { BURST_MAX = 4, PLACE = 2 * KIB };
	const size_t count = 1 + random_below(random, BURST_MAX), size = random_size(random, PLACE),
		     first = random_below(random, KIB);
	const bool has_message = random_below(random, 8) == 0;
	memset(local + LARGE, 0, count * PLACE);
	for (size_t i = 0; i < count; i++) {
		memcpy(local + i * PLACE, pattern_at(first + i), size);
		whole.context = tag(2 * i);
		post(PUT, i * PLACE, i * PLACE, size);
		whole.context = tag(2 * i + 1);
		post(GET, LARGE + i * PLACE, i * PLACE, size);
	}
	if (has_message) {
		assert_gives(send_numbered(ends.client, 2 * count, size, 0), 0);
		expect_numbered(ends.server, 2 * count, size);
	}
	for (size_t i = 0; i < 2 * count + has_message; i++)
		expect_done(ends.client, i, 0);
	for (size_t i = 0; i < count; i++)
		check_pattern(local + LARGE + i * PLACE, first + i, size);
}

/* The fast path needs the bias of the endpoint's lock, which each tick of a lease takes away. */
static void earn_bias(shunt_endpoint *endpoint)
{
	enum { POLLS = 1100 };
	struct shunt_event *event;
	for (int i = 0; i < POLLS; i++)
		assert_gives(shunt_next(endpoint, &event, 0), -EAGAIN);
}

static void served_accesses_and_messages_complete_in_order(void)
{
	struct random random = random_start(0);
	for (int round = 0; round < scaled(10, 300); round++) {
		start_lease();
		for (int i = 0; i < 500; i++) {
			if (i % 50 == 0)
				earn_bias(ends.server.endpoint);
			run_burst(&random);
		}
		shunt_close(ends.client.endpoint);
		shunt_close(ends.server.endpoint);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(served_accesses_take_the_fast_path_at_both_ends),
		CASE(accesses_go_on_when_the_target_stops_polling),
		CASE(a_waiting_put_completes_when_the_target_stops_polling),
		CASE(accesses_go_on_while_the_target_has_reserved_a_message),
		CASE(a_large_put_does_not_overtake_a_served_one),
		CASE(served_accesses_and_messages_complete_in_order),
		CASE_WITH(a_served_access_reports_its_size, PUT),
		CASE_WITH(a_served_access_reports_its_size, GET),
		CASE_WITH(a_wrong_access_is_refused, PUT),
		CASE_WITH(a_wrong_access_is_refused, GET),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
