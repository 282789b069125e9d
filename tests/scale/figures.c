/* Prints what 1,000 and 10,000 connections cost, and how fast one is among them. It needs an idle host. */
#include "scale/harness/crowd.h"

#include <stdio.h>
#include <stdlib.h>

enum { REPEATS = 7, REPEAT_MS = 200, WATCH_MS = 2000 };

static int compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long median_round_trip(struct crowd *crowd, enum wait_kind kind)
{
	long times[REPEATS];
	crowd->waits_in = kind;
	for (int i = 0; i < REPEATS; i++)
		times[i] = in_client(crowd, time_round_trips, REPEAT_MS);
	/* The server must leave its poll, which would not see the next connection. */
	crowd->waits_in = IN_EPOLL;
	in_client(crowd, time_round_trips, 1);
	qsort(times, REPEATS, sizeof *times, compare);
	return times[REPEATS / 2];
}

static void print_set_up(struct crowd *crowd, int from, int count)
{
	struct footprint before = crowd_footprint(crowd);
	int64_t began = now_ms();
	in_client(crowd, grow_to, count);
	int64_t ms = now_ms() - began;
	long cpu_us = crowd_footprint(crowd).cpu_us - before.cpu_us;
	printf("%s, %d connections\n  set-up of each new one: %ld us, and %ld us of CPU\n", test_path(), count,
	       (long)(ms * 1000 / (count - from)), cpu_us / (count - from));
}

static void print_rest(struct crowd *crowd, struct footprint empty, long kernel_before, int count)
{
	struct footprint cost = footprint_add(await_rest(crowd, INT64_MAX), -1, empty),
			 spent = watch_crowd(crowd, WATCH_MS);
	long kernel = kernel_object_bytes() - kernel_before;
	printf("  bytes for both ends of each: %ld private, %ld shared, %ld page tables, %ld kernel objects with "
	       "TCP's\n",
	       cost.private_bytes / count, cost.shared_bytes / count, cost.page_table_bytes / count, kernel / count);
	printf("  all at rest: %.3f%% of a core, %ld wake-ups in %d ms\n", (double)spent.cpu_us / WATCH_MS / 10,
	       spent.sleeps, WATCH_MS);
}

static void print_speed(struct crowd *crowd, enum wait_kind kind, long alone)
{
	long among = median_round_trip(crowd, kind);
	printf("  round trip in %s: %ld ns, %.2f times the %ld ns alone\n", kind == IN_EPOLL ? "epoll" : "poll", among,
	       (double)among / (double)alone, alone);
}

int main(void)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	choose_calls();
	struct crowd *crowd = start_crowd();
	in_client(crowd, grow_to, 1);
	long alone_in_epoll = median_round_trip(crowd, IN_EPOLL), alone_in_poll = median_round_trip(crowd, IN_POLL);
	struct footprint empty = await_rest(crowd, INT64_MAX);
	long kernel_before = kernel_object_bytes();
	for (int from = 1, count = CROWD_MAX / 10; count <= CROWD_MAX; from = count, count *= 10) {
		print_set_up(crowd, from, count);
		in_client(crowd, make_busy_from, from);
		print_rest(crowd, empty, kernel_before, count);
		print_speed(crowd, IN_EPOLL, alone_in_epoll);
		print_speed(crowd, IN_POLL, alone_in_poll);
	}
	end_crowd(crowd);
	return EXIT_SUCCESS;
}
