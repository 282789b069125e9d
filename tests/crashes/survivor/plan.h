/* One round of the survivor campaign: what the victim sends, where it is struck, and how the survivor then reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum { SENDS_MAX = 40, READ_MAX = 64 * 1024 };

enum failure { KILLED, STOPPED_THEN_KILLED, STOPPED_THEN_CONTINUED, FAILURES };

/* What the victim does after its burst of sends. Under the preload, all but the first return to TCP. */
enum last_action { IDLES, BLOCKS_IN_SEND, OPENS_STDIO, SHUTS_DOWN, CLOSES, EXITS, LAST_ACTIONS };

/* Why TCP is to end the connection with a reset. */
enum reset { NO_RESET, BY_UNREAD_BYTES, BY_ZERO_LINGER, RESETS };

/* When the survivor begins to read the burst. */
enum start { AT_ONCE, AFTER_BURST, AFTER_STRIKE, STARTS };

/* Who reads the survivor's socket. */
enum reader {
	ITSELF,
	CHILD,
	ORPHAN, /* a child whose parent exits */
	/* The rest bypass the ring: they need the bytes in the kernel. */
	STDIO,
	RECEIVER, /* of SCM_RIGHTS */
	RECEIVER_WITHOUT_SHUNT,
	NEW_IMAGE, /* by exec */
	NEW_IMAGE_WITHOUT_SHUNT,
	SPAWNED_WITHOUT_SHUNT,
	READERS,
};

enum method {
	BY_RECV,
	BY_PEEK,
	BY_PEEK_WAITALL,
	BY_FIONREAD,
	BY_SPLICE,
	BY_LOW_WATER,
	BY_POLL,
	BY_SELECT,
	BY_LEVEL,
	BY_EDGE,
	BY_ONE_SHOT,
	METHODS,
};

enum { NO_SHUTDOWN = -1, IN_PINGS = -1 };

struct plan {
	int round;
	size_t salt; /* where in the pattern both streams start */
	bool victim_listens, prefers_ipv6;
	int buffer_size; /* of both sockets, or 0 for the kernel's own */

	/* The burst is so small that TCP has delivered each send by the time it returns. */
	bool arrives_at_once;
	int send_count;
	size_t sends[SENDS_MAX], blocking_send;
	enum last_action last_action;
	enum reset reset;

	enum failure failure;
	int moment;         /* counting starts before this send; send_count means the last action */
	bool counts_steps;  /* instructions of the main thread; otherwise system calls' entries and exits, of any */
	int count, idle_us; /* the victim is struck at this count, or this long after it has nothing left to do */

	enum start start;
	size_t reply;     /* what the survivor sends first */
	size_t head;      /* what it reads itself, at most, before any shutdown or hand-over */
	int shutdown;     /* SHUT_* or NO_SHUTDOWN */
	int pause_us;     /* before each of the first reads */
	bool has_old_set; /* its epoll set is as old as the connection */
	enum reader reader;
	enum method method;
};

void make_plan(struct plan *plan, int round);
void print_plan(FILE *file, const struct plan *plan);
const char *failure_name(enum failure failure);

static inline bool bypasses_ring(enum reader reader)
{
	return reader >= STDIO;
}
