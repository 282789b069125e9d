/* An exchange is the doctor's test of a path: a few verified round trips of one of shunt bench's tests, against a
 * remote listener or a second local process. */
#pragma once

#include "cli/bench/kind.h"
#include "cli/doctor/examination.h"
#include "cli/doctor/isolate.h"

struct exchange {
	/* A variant of bench's latency test, such as "stream"; NULL only asks for the peer's version. */
	const char *variant;
	bool is_plain; /* instead, runs plain_tcp.c against the listener, and keeps its output */
	enum path path;
	const char *own_address; /* for a local exchange, the address to connect on; NULL for loopback */
	/* The results, filled in as far as the exchange got. */
	bool connected, got_hello_reply, same_host;
	char version[PEER_VERSION_MAX];
	char way[PATH_TEXT_MAX]; /* of the last put or get */
	struct child_result child_result;
};

/* Runs the exchange in a child process. Returns false, with the reason in child_result.problem, unless every byte
 * arrived by exchange->path. */
bool exchange_try(struct exchange *exchange, const struct request *request);
