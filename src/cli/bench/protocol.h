/* The frames that client and server exchange on the control connection. The client starts each exchange:
 *
 *   HELLO -> HELLO_REPLY                 options and CPUs
 *   for each connection measured:
 *     OPEN                               the kind and the transport
 *     SETUP, by either end, any number   the kind's own bytes
 *     OPENED or UNAVAILABLE, by each end the result of opening; the rest follows only if both are OPENED
 *     RUN -> RAN, any number             a workload, and what the server counted
 *     CLOSE
 *   VERSION -> VERSION, optional         the listener's release, as text
 *   GOODBYE
 *
 * FAILED, with a sentence, may come in place of any frame and ends the benchmark. Other payloads are JSON.
 * Whatever arrives is checked here, so the callers may trust what they get. */
#pragma once

#include "cli/bench/kind.h"

/* A listener serves one client at a time. A client that arrives meanwhile is refused after waiting this long. */
enum { LOCK_WAIT_MS = STALL_LIMIT_MS + 5000 };

struct hello {
	struct params params;
	char host_id[HOST_ID_MAX];
	int client_cpu, wanted_server_cpu;
};

int protocol_send_hello(struct control *control, const struct hello *hello);
int protocol_receive_hello(struct control *control, struct hello *hello);
int protocol_send_hello_reply(struct control *control, const struct placement *placement);
/* Fills in the server's part of the placement. */
int protocol_receive_hello_reply(struct control *control, struct placement *placement);

int protocol_send_open(const struct trial *trial);
/* Fills in the trial's kind and transport. */
int protocol_read_open(const struct frame *frame, struct trial *trial);
/* Calls the kind's `open`, and exchanges OPENED or UNAVAILABLE with the other end. The caller closes the trial only if
 * this returns 0. */
int protocol_open_trial(struct trial *trial);

int protocol_send_run(struct control *control, const struct workload *workload);
int protocol_read_run(const struct frame *frame, const struct trial *trial, struct workload *workload);
int protocol_send_ran(struct control *control, const struct tally *tally);
int protocol_receive_ran(struct control *control, struct tally *tally);
