/* Runs a workload on several connections at once, for --connections; stream_many.c and message_many.c do the I/O. One
 * thread at each end multiplexes all the connections, as an event-driven server does. Each connection goes through the
 * workload independently: a burst from the client, then one from the server. */
#pragma once

#include "cli/bench/stall_timer.h"

/* Limits on one connection's share of a round, so that one that is always ready does not starve the others. */
enum { ROUND_CALLS_MAX = 64, ROUND_BYTES_MAX = 256 << 10 };

/* How far one connection has got through the workload. */
struct mux_conn {
	size_t index;
	bool sends, is_begun;      /* whether this end sends the current message, and whether it has started to */
	size_t done;               /* bytes of the current message moved so far, on a stream */
	uint64_t bursts, messages; /* bursts finished in both directions; messages finished in this burst */
	uint64_t timed_from_ns;
};

struct mux {
	struct trial *trial;
	const struct workload *workload;
	size_t count, unfinished;
	uint64_t *sent, *received; /* the next --verify seeds, which mux_run advances */
	struct mux_conn each[CONNECTIONS_MAX];
};

/* One round: tries to move data on each connection. Returns 1 if anything moved, 0 if nothing did, or FAILED. */
typedef int mux_round(struct mux *mux);
/* Calls `round` until every connection has finished. The caller sets `trial`, `workload` and the seeds, and starts the
 * meter. */
int mux_run(struct mux *mux, mux_round *round);
/* How long a round may sleep before a message is due. 0 for an end that spins. */
int mux_sleep_ms(const struct mux *mux, uint64_t now);
/* Returns the current time with --rate. Otherwise nothing depends on the time, and it returns 0. */
uint64_t mux_now(const struct mux *mux);

/* False once the connection has finished, and while its next message is not yet due. */
bool mux_conn_is_active(const struct mux *mux, const struct mux_conn *conn, uint64_t now);
/* Call before each attempt to send a message. Starts timing the message, and fills `bytes` for --verify. */
void mux_conn_begin_sending(const struct mux *mux, struct mux_conn *conn, unsigned char *bytes);
/* Moves on to the next message. Call once the whole of a message has been sent. */
void mux_conn_end_message(struct mux *mux, struct mux_conn *conn);
/* Counts, times and verifies a message that has been received whole, then moves on to the next. */
int mux_conn_received(struct mux *mux, struct mux_conn *conn, const unsigned char *bytes);
