/* Many connections between two processes, each of which has all of its ends in one wait. The server echoes. A third
 * process, the caller, directs and measures them, so that measuring costs them nothing. */
#pragma once

#include "scale/harness/footprint.h"
#include "support/suite.h"

enum { CROWD_MAX = 10000 };

struct crowd;
/* Runs in the client. */
typedef long crowd_step(struct crowd *crowd, long argument);

/* In memory that the three share. */
struct crowd {
	pid_t client, server;
	struct address address;
	_Atomic int waits_in; /* IN_EPOLL or IN_POLL */
	struct gate asked, answered;
	crowd_step *step;
	long argument, result;
};

struct crowd *start_crowd(void);
void end_crowd(struct crowd *crowd);
long in_client(struct crowd *crowd, crowd_step *step, long argument);
/* Of both processes. */
struct footprint crowd_footprint(const struct crowd *crowd);
/* Gives the footprint once it has stopped shrinking, with no more than this much in shared pages. */
struct footprint await_rest(const struct crowd *crowd, long shared_bytes);
/* What changes in that time. */
struct footprint watch_crowd(const struct crowd *crowd, int ms);

/* Connects until there are that many, and proves of each that it is on the path under test. */
long grow_to(struct crowd *crowd, long count);
/* Passes a few pages each way over each connection from that one on, and fills every ring of some. */
long make_busy_from(struct crowd *crowd, long first);
/* On the first connection, through both ends' waits, for that many milliseconds. Gives nanoseconds for each. */
long time_round_trips(struct crowd *crowd, long ms);
/* A byte goes over each connection, and the wait must name that connection. */
long call_each(struct crowd *crowd, long unused);
