/* A testbed is many connections between a client process and an echo server, each of which waits on all its sockets in
 * one epoll set or poll call. The calling process, a third, directs and measures them, so that measuring costs them
 * nothing. */
#pragma once

#include "scale/harness/footprint.h"
#include "support/suite.h"

enum { TESTBED_CONNECTIONS_MAX = 10000 };

struct testbed;
/* An action that in_client runs in the client process. */
typedef long testbed_step(struct testbed *testbed, long argument);

/* In memory that the three processes share. */
struct testbed {
	pid_t client, server;
	struct address address;
	_Atomic int waits_in; /* IN_EPOLL or IN_POLL */
	struct gate asked, answered;
	testbed_step *step;
	long argument, result;
};

struct testbed *start_testbed(void);
void end_testbed(struct testbed *testbed);
/* Runs `step` in the client process, waits for it, and returns its result. */
long in_client(struct testbed *testbed, testbed_step *step, long argument);
/* The sum for the client and the server. */
struct footprint testbed_footprint(const struct testbed *testbed);
/* Waits until the shared pages have stopped shrinking and total at most `shared_bytes`, with at most `descriptors`
 * open, and returns the footprint. The last connections to be busy may rest a whole period after the others, and only
 * their descriptors show that: their pages are too few. */
struct footprint await_rest(const struct testbed *testbed, long shared_bytes, long descriptors);
/* The most descriptors that `count` resting connections may add to an empty testbed's. */
static inline long resting_descriptors_max(int count)
{
	return 2L * count + 32;
}

/* Returns the change in the footprint over `ms` milliseconds. */
struct footprint watch_testbed(const struct testbed *testbed, int ms);

/* Connects until there are `count` connections, and checks that each is on the path under test. */
long grow_to(struct testbed *testbed, long count);
/* Echoes a few pages over each connection from index `first` on. On one in 20, echoes enough to touch the whole of each
 * ring. */
long make_busy_from(struct testbed *testbed, long first);
/* Makes round trips on the first connection for `ms` milliseconds, with both ends waiting on all their sockets. Returns
 * nanoseconds per round trip. */
long time_round_trips(struct testbed *testbed, long ms);
/* Echoes a byte over each connection, and checks that the wait reports that connection. */
long ping_each(struct testbed *testbed, long unused);
