/* The options that the client sends to the server. One table gives their names and limits to the command line, the
 * protocol and the JSON report. */
#pragma once

#include "cli/quantity.h"

#include <jansson.h>

#define MESSAGE_SIZE_MAX (UINT64_C(256) << 20)
#define MESSAGE_COUNT_MAX UINT64_C(1000000000000)
#define NO_SIZE UINT64_MAX
#define RATE_MAX UINT64_C(1000000000)
enum { REPEATS_MAX = 100, CONNECTIONS_MAX = 256 };

/* If not given, size is NO_SIZE, and count, iterations, buffer_size, keepalive, tos and rate are 0. */
struct params {
	uint64_t size, count, iterations, repeats, buffer_size, inline_size, keepalive, tos, rate, connections;
	bool all_sizes, sockets, async, blocking, nonblocking, fork, resolve, verify;
	uint32_t given; /* a bit for each entry of params.c's table that the command line set */
};

/* Set one option and mark it as given. `name` is the option's long flag. */
int params_set_number(struct params *params, const char *name, const char *text);
void params_set_switch(struct params *params, const char *name, bool on);

/* Whether the buffers fit: each connection has one of `size` bytes, and their total is limited to MESSAGE_SIZE_MAX. */
static inline bool params_size_fits(const struct params *params, uint64_t size)
{
	return size <= MESSAGE_SIZE_MAX / params->connections;
}

json_t *params_to_json(const struct params *params);
/* Reads the client's options. Checks every value, since the client is not trusted. */
int params_from_json(const json_t *object, struct params *out);
/* Fails if the client differs in an option that the listener was given. */
int params_check_match(const struct params *listener, const struct params *client);
