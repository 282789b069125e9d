/* A thread whose spins keep failing asks the kernel less often, yet each event is still reported once. */
#include "preload/harness/suite.h"

enum { ROUNDS = 64, MEMBERS = 3, LEVEL = 0, BEYOND_SPIN_MS = 2 };

static long write_late(int fd)
{
	sleep_ms(BEYOND_SPIN_MS);
	return write(fd, "x", 1);
}

/* Takes one event and its byte, and returns its descriptor. */
static int serve_one(int set, uint32_t events)
{
	struct epoll_event event;
	char byte;
	assert_int_equal(epoll_wait(set, &event, 1, wait_limit_ms()), 1);
	assert_int_equal(event.events, EPOLLIN);
	assert_int_equal(read(event.data.fd, &byte, 1), 1);
	if (events & EPOLLONESHOT)
		assert_ok(control_set(set, EPOLL_CTL_MOD, event.data.fd, events));
	return event.data.fd;
}

static void every_event_after_a_sleep_comes_once_through_an_array_of_one(int mode)
{
	const uint32_t events = EPOLLIN | (uint32_t)mode;
	struct pair first = open_pair(), second = open_pair();
	int set = new_set(), ends[2];
	assert_ok(pipe(ends));
	const int from[MEMBERS] = { first.client, second.client, ends[1] };
	const int to[MEMBERS] = { first.server, second.server, ends[0] };
	for (int i = 0; i < MEMBERS; i++) {
		set_nonblocking(to[i], true);
		assert_ok(control_set(set, EPOLL_CTL_ADD, to[i], events));
	}
	for (int round = 0; round < ROUNDS; round++) {
		struct task *writer = start_task(write_late, first.client);
		assert_int_equal(serve_one(set, events), first.server);
		assert_int_equal(finish_task(writer), 1);
		int written = 0; /* to each subset of the members in turn */
		for (int i = 0; i < MEMBERS; i++)
			if (round >> i & 1)
				written += (int)assert_ok(write(from[i], "x", 1));
		for (; written > 0; written--)
			serve_one(set, events);
		if (round == 1 << MEMBERS) /* later, traffic this light may return to TCP */
			expect_on_ring(first.client);
	}
	expect_no_report(set);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(every_event_after_a_sleep_comes_once_through_an_array_of_one, LEVEL),
		CASE_WITH(every_event_after_a_sleep_comes_once_through_an_array_of_one, EPOLLET),
		CASE_WITH(every_event_after_a_sleep_comes_once_through_an_array_of_one, EPOLLONESHOT),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
