/* Prints what 1,000 and 10,000 connections cost, and the round-trip time of one busy connection among them. Run it on
 * an idle host. */
#include "scale/harness/testbed.h"

#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 41, TURN_MS = 30, WATCH_MS = 2000 };

static int compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long median_of(long *values)
{
	qsort(values, TURNS, sizeof *values, compare);
	return values[TURNS / 2];
}

/* Wakes the server out of poll, whose list would not include the next connection. */
static void return_to_epoll(struct testbed *testbed)
{
	testbed->waits_in = IN_EPOLL;
	in_client(testbed, time_round_trips, 1);
}

static void print_set_up(struct testbed *testbed, int from, int count)
{
	struct footprint before = testbed_footprint(testbed);
	int64_t began = now_ms();
	in_client(testbed, grow_to, count);
	int64_t ms = now_ms() - began;
	long cpu_us = testbed_footprint(testbed).cpu_us - before.cpu_us;
	printf("%s, %d connections\n  set-up of each new one: %ld us, and %ld us of CPU\n", test_path(), count,
	       (long)(ms * 1000 / (count - from)), cpu_us / (count - from));
}

static void print_rest(struct testbed *testbed, struct footprint empty, long kernel_before, int count)
{
	const long descriptors = empty.descriptors + resting_descriptors_max(count);
	struct footprint cost = footprint_add(await_rest(testbed, INT64_MAX, descriptors), -1, empty),
			 spent = watch_testbed(testbed, WATCH_MS);
	long kernel = kernel_object_bytes() - kernel_before;
	printf("  bytes for both ends of each: %ld private, %ld shared, %ld page tables, %ld kernel objects with "
	       "TCP's\n",
	       cost.private_bytes / count, cost.shared_bytes / count, cost.page_table_bytes / count, kernel / count);
	printf("  all at rest: %.3f%% of a core, %ld wake-ups in %d ms\n", (double)spent.cpu_us / WATCH_MS / 10,
	       spent.sleeps, WATCH_MS);
}

/* Alternates short turns with a testbed of one connection, since a virtual machine's cores may be moved during longer
 * turns. */
static void print_speed(struct testbed *testbed, struct testbed *lone, enum wait_kind kind)
{
	long among[TURNS], alone[TURNS], percent[TURNS];
	testbed->waits_in = lone->waits_in = kind;
	for (int i = 0; i < TURNS; i++) {
		among[i] = in_client(testbed, time_round_trips, TURN_MS);
		alone[i] = in_client(lone, time_round_trips, TURN_MS);
		percent[i] = 100 * among[i] / alone[i];
	}
	return_to_epoll(testbed);
	return_to_epoll(lone);
	printf("  round trip in %s: %ld ns, and %ld ns alone; turn by turn, %.2f times\n",
	       kind == IN_EPOLL ? "epoll" : "poll", median_of(among), median_of(alone),
	       (double)median_of(percent) / 100);
}

int main(void)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	choose_calls();
	struct testbed *testbed = start_testbed(), *lone = start_testbed();
	in_client(testbed, grow_to, 1);
	in_client(lone, grow_to, 1);
	struct footprint empty = await_rest(testbed, INT64_MAX, INT64_MAX);
	long kernel_before = kernel_object_bytes();
	for (int from = 1, count = TESTBED_CONNECTIONS_MAX / 10; count <= TESTBED_CONNECTIONS_MAX;
	     from = count, count *= 10) {
		print_set_up(testbed, from, count);
		in_client(testbed, make_busy_from, from);
		print_rest(testbed, empty, kernel_before, count);
		print_speed(testbed, lone, IN_EPOLL);
		print_speed(testbed, lone, IN_POLL);
	}
	end_testbed(lone);
	end_testbed(testbed);
	return EXIT_SUCCESS;
}
