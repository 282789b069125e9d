/* The command line of shunt doctor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct request {
	bool help, json;
	const char *host; /* NULL to examine this host alone */
	uint16_t port;
	unsigned demanded; /* the paths given to --path, as a mask of path_bit() */
	int timeout_s;
	int pid; /* of the program to examine, in place of the host; or 0 */
};

extern const char request_help[];

/* Parses the remaining flags even after a wrong one, so that out->json is right on failure too. */
int request_parse(int argc, char **argv, struct request *out);
