/* --connections: how far each has come. One thread at each end serves them all, as an event-driven server does, and
 * each goes through the workload at its own pace: a burst from the client, then one from the server. */
#pragma once

#include "cli/bench/patience.h"

/* A connection that is always ready must not starve the others. */
enum { VISIT_CALLS_MAX = 64, VISIT_BYTES_MAX = 256 << 10 };

struct lane {
	size_t index;
	bool sends, is_begun;      /* the message in hand */
	size_t done;               /* its bytes, where it can move in parts */
	uint64_t bursts, messages; /* finished: in the run both ways, and in this burst */
	uint64_t timed_from_ns;
};

struct lanes {
	struct trial *trial;
	const struct workload *workload;
	size_t count, unfinished;
	uint64_t *sent, *received; /* the next seeds for --verify, which the run moves on */
	struct lane each[CONNECTIONS_MAX];
};

/* Returns 1 if anything moved, 0 if nothing did, or FAILED. */
typedef int lanes_round(struct lanes *lanes);
/* Calls `round` until every lane has finished. `trial`, `workload` and the seeds must be set, and the meter started. */
int lanes_run(struct lanes *lanes, lanes_round *round);
/* How long a round may sleep before a message is due. 0 for an end that spins. */
int lanes_sleep_ms(const struct lanes *lanes, uint64_t now);
/* The time, if anything depends on it. */
uint64_t lanes_now(const struct lanes *lanes);

/* False once it has finished, and while its next message is not yet due. */
bool lane_is_active(const struct lanes *lanes, const struct lane *lane, uint64_t now);
/* Call it before trying to send a message. It fills `bytes` for --verify. */
void lane_begin_sending(const struct lanes *lanes, struct lane *lane, unsigned char *bytes);
/* Call it once a message has been sent whole. */
void lane_end_message(struct lanes *lanes, struct lane *lane);
/* Counts, times and verifies a whole message, and ends it. */
int lane_received(struct lanes *lanes, struct lane *lane, const unsigned char *bytes);
