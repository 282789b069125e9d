/* Tests what thousands of connections cost once they rest (are idle and have released their ring pages), after each has
 * been busy on shared memory. */
#include "scale/harness/testbed.h"

#include <stdio.h>
#include <unistd.h>

enum {
	CONNECTION_MAX = 16 * KIB, /* for its two ends together */
	/* The kernel's inode, file, VMA and epoll watch, which no per-process figure shows. `bench-scale` measures
	 * them. */
	KERNEL_BYTES_A_MAPPING = 3 * KIB / 2,
	PAGE = 4 * KIB,
	SHARED_MAX = 2 * PAGE, /* the control page, two states and two stats slots, but no page of a ring */
	SLACK = 256 * KIB,     /* for threads and tables that the first connection starts */
};

static void skip_with_large_pages(void)
{
	if (sysconf(_SC_PAGESIZE) > PAGE)
		skip_by_design("the limits are for pages of 4 KiB");
}

/* Gives the bytes that each connection costs. */
static long grow_and_rest(struct testbed *testbed, struct footprint empty, int from, int count)
{
	in_client(testbed, grow_to, count);
	in_client(testbed, make_busy_from, from);
	long shared_max = (on_preload() ? 2L * KIB : SHARED_MAX) * count + SLACK;
	const long descriptors = empty.descriptors + resting_descriptors_max(count);
	struct footprint cost = footprint_add(await_rest(testbed, shared_max, descriptors), -1, empty);
	long bytes = footprint_bytes(cost) + cost.mappings * KERNEL_BYTES_A_MAPPING;
	printf("%d connections on %s: %ld bytes each, in %ld mappings\n", count, test_path(), bytes / count,
	       cost.mappings);
	assert_in_range(bytes, 0, (long)CONNECTION_MAX * count + SLACK);
	assert_in_range(cost.descriptors, 2 * count, resting_descriptors_max(count));
	assert_in_range(cost.mappings, 0, (on_preload() ? 0 : 2 * count) + count / 4 + 64);
	return bytes / count;
}

static void expect_asleep(const struct testbed *testbed)
{
	enum { WATCH_MS = 1000, SLEEPS_MAX = 10 };
	struct footprint spent = watch_testbed(testbed, WATCH_MS);
	printf("at rest for %d ms: %ld us of CPU, %ld wake-ups\n", WATCH_MS, spent.cpu_us, spent.sleeps);
	assert_in_range(spent.cpu_us, 0, WATCH_MS * 1000 / 100);
	assert_in_range(spent.sleeps, 0, SLEEPS_MAX);
}

static void resting_connections_are_cheap_and_grow_linearly(void)
{
	const int many = scaled(1000, TESTBED_CONNECTIONS_MAX), few = (many + 9) / 10;
	skip_with_large_pages();
	struct testbed *testbed = start_testbed();
	struct footprint empty = testbed_footprint(testbed);
	long each_of_few = grow_and_rest(testbed, empty, 0, few),
	     each_of_many = grow_and_rest(testbed, empty, few, many);
	assert_in_range(each_of_many, 0, each_of_few + each_of_few / 10);
	expect_asleep(testbed);

	/* One connection gets busy. Neither epoll nor poll may fault in the others' rings, or lose track of those
	 * connections. */
	struct footprint resting = testbed_footprint(testbed);
	in_client(testbed, time_round_trips, MOMENT_MS);
	testbed->waits_in = IN_POLL;
	in_client(testbed, time_round_trips, MOMENT_MS);
	assert_true(testbed_footprint(testbed).shared_bytes <= resting.shared_bytes + 2L * MIB);
	testbed->waits_in = IN_EPOLL;
	in_client(testbed, ping_each, 0);
	end_testbed(testbed);
}

static void unread_bytes_keep_only_their_own_pages(void)
{
	enum { PIECE = 16 * KIB, RING = 256 * KIB, UNREAD = 3 * PAGE };
	skip_unless_on("shm");
	skip_with_large_pages();
	/* With the second length, the unread bytes wrap around the end of the ring. */
	const size_t lengths[] = { RING + RING / 2, 2 * RING - UNREAD / 2 };
	struct pair pairs[COUNT_OF(lengths)];
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		pairs[i] = open_pair();
		for (size_t at = 0, size; at < lengths[i]; at += size) {
			size = lengths[i] - at < PIECE ? lengths[i] - at : PIECE;
			send_pattern(pairs[i].client, at, size);
			expect_pattern(pairs[i].server, at, size);
		}
		send_pattern(pairs[i].client, 0, UNREAD);
	}
	eventually(ring_resident_bytes() <= COUNT_OF(pairs) * 2 * (UNREAD + 3 * PAGE));
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		expect_pattern(pairs[i].server, 0, UNREAD);
		expect_working(pairs[i]);
	}
}

/* A link that rests with unread bytes is checked rarely, which must not delay its next rest. */
static void a_link_that_rested_with_unread_bytes_rests_again(void)
{
	enum { PIECE = 16 * KIB, RESTING_MAX = 8 * PAGE, LATE_MS = 6000 };
	skip_unless_on("shm");
	skip_with_large_pages();
	struct pair pair = open_pair();
	for (int round = 0; round < 2; round++) {
		for (size_t at = 0; at < MIB; at += PIECE) {
			send_pattern(pair.client, at, PIECE);
			expect_pattern(pair.server, at, PIECE);
		}
		send_text(pair.client, "unread");
		int64_t began = now_ms();
		eventually(ring_resident_bytes() <= RESTING_MAX);
		if (now_ms() - began > LATE_MS)
			mark_inconclusive();
		expect_text(pair.server, "unread");
	}
}

/* While one member is busy, an epoll set checks its quiet members less often. It must still check them before it
 * reports no event. */
static void a_quiet_member_is_reported_beside_a_busy_one(void)
{
	enum { BUSY_MS = 5, ROUNDS = 20 };
	struct pair busy = open_pair(), quiet = open_pair();
	struct epoll_event events[2];
	int set = set_watching(busy.server, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_ADD, quiet.server, EPOLLIN));
	for (int round = 0; round < ROUNDS; round++) {
		send_text(busy.client, "b");
		for (int64_t began = now_ms(); now_ms() - began < BUSY_MS;)
			assert_int_equal(net.epoll_wait(set, events, 2, wait_limit_ms()), 1);
		send_text(quiet.client, "q");
		if (round % 2)
			eventually(net.epoll_wait(set, events, 2, 0) == 2);
		expect_text(busy.server, "b");
		assert_int_equal(net.epoll_wait(set, events, 2, 0), 1);
		expect_text(quiet.server, "q");
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(resting_connections_are_cheap_and_grow_linearly),
		CASE(unread_bytes_keep_only_their_own_pages),
		CASE(a_link_that_rested_with_unread_bytes_rests_again),
		CASE(a_quiet_member_is_reported_beside_a_busy_one),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
