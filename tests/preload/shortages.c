/* An upgrade that fails for want of something, at either end and at any step, leaves the connection whole on TCP. */
#include "preload/harness/suite.h"

#include <sys/resource.h>

enum { ROUNDS = 100, DESCRIPTOR_LIMIT = 64, MOST_SPARE = 8 };
enum { DESCRIPTORS, ADDRESS_SPACE, THREADS };

static int lacking, spare;
static bool speaks_first;

static void leave_spare_descriptors(void)
{
	int taken[DESCRIPTOR_LIMIT], count = 0;
	limit_descriptors(DESCRIPTOR_LIMIT);
	while (count < DESCRIPTOR_LIMIT && (taken[count] = open("/dev/null", O_RDONLY)) >= 0)
		count++;
	assert_int_equal(errno, EMFILE);
	for (int freed = 0; freed < spare && count > 0; freed++)
		assert_ok(close(taken[--count]));
}

static void run_short(void)
{
	pattern_at(0);
	if (lacking == DESCRIPTORS) {
		leave_spare_descriptors();
	} else if (lacking == ADDRESS_SPACE) {
		/* From too little for the ring to too little for a thread's stack as well. */
		rlim_t limit = address_space_bytes() + (rlim_t)spare * 192 * KIB;
		assert_ok(setrlimit(RLIMIT_AS, &(struct rlimit){ limit, limit }));
	} else {
		/* Round libc, or the preload would start its thread beforehand. */
		assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NPROC, (long)&(struct rlimit){ 0 }, 0));
	}
}

/* The end that sends first is the one that listens in peer discovery, and the two roles need different things. */
static void converse(int fd, bool first)
{
	if (first)
		send_text(fd, "hello");
	else
		expect_text(fd, "hello");
	for (size_t round = 0; round < ROUNDS; round++) {
		send_pattern(fd, round, PING_SIZE);
		if (round % 2)
			assert_int_equal(await_events(fd, POLLIN), POLLIN);
		expect_pattern(fd, round, PING_SIZE);
	}
}

static void converse_while_short(int fd)
{
	run_short();
	if (!speaks_first)
		sleep_ms(2);
	converse(fd, speaks_first);
	send_text(fd, "last words");
}

static void a_connection_survives_a_peer_that_lacks(int what)
{
	if (what == ADDRESS_SPACE && sanitized())
		skip_by_design("a sanitizer's runtime would be the one to run out");
	if (what == THREADS)
		skip_without_another_user();
	lacking = what;
	for (int attempt = 0; attempt < 2 * (what == THREADS ? 1 : MOST_SPARE); attempt++) {
		spare = attempt / 2;
		speaks_first = attempt % 2;
		/* The limit on threads does not bind root. */
		struct peer peer = start_peer(what == THREADS ? become_another_user : NULL, converse_while_short);
		if (speaks_first)
			sleep_ms(2);
		converse(peer.fd, !speaks_first);
		expect_text(peer.fd, "last words");
		if (spare == 0)
			assert_true(tcp_bytes_received(peer.fd) >= (size_t)ROUNDS * PING_SIZE);
		finish_peer(peer);
	}
}

static void the_ring_needs_no_further_descriptor(int kind)
{
	struct pair pair = open_pair();
	int set = set_watching(pair.server, EPOLLIN);
	leave_spare_descriptors();
	for (int round = 0; round < 2; round++) {
		if (kind == IN_EPOLL)
			assert_int_equal(epoll_wait(set, &(struct epoll_event){ 0 }, 1, 1), 0);
		else
			assert_int_equal(wait_for_any(kind, &pair.server, 1, POLLIN, 1), 0);
		expect_working(pair);
	}
	send_text(pair.client, "last words");
	assert_ok(close(pair.client));
	expect_text(pair.server, "last words");
	expect_end(pair.server);
	exit_child(); /* the search for leaks needs descriptors */
}

/* With a low limit the preload's descriptors come out of the program's share. */
static void busy_connections_leave_the_program_its_descriptors(void)
{
	enum { LIMIT = 200, PAIRS = 70 };
	limit_descriptors(LIMIT);
	for (int opened = 0; opened < PAIRS; opened++) {
		struct pair pair = open_cold_pair();
		for (int round = 0; round < 10; round++)
			expect_working(pair);
	}
	exit_child(); /* the search for leaks needs descriptors */
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_connection_survives_a_peer_that_lacks, DESCRIPTORS),
		CASE_WITH(a_connection_survives_a_peer_that_lacks, ADDRESS_SPACE),
		CASE_WITH(a_connection_survives_a_peer_that_lacks, THREADS),
		CASES_IN_MULTIPLEXERS(the_ring_needs_no_further_descriptor),
		CASE(busy_connections_leave_the_program_its_descriptors),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
