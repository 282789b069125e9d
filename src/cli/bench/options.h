/* Parses the command line of shunt bench. shunt doctor also calls it, to make the options of its own tests. */
#pragma once

#include "cli/bench/params.h"
#include "cli/results/export.h"

struct options {
	struct params params;
	bool help, help_all, listen, json, compare;
	const char *host; /* NULL to start the other end here */
	const char *bind; /* NULL for any address */
	uint16_t port, data_port;
	unsigned paths;      /* the allowed paths, as a mask of path_bit() */
	bool paths_demanded; /* --path was given, so an unavailable path is an error */
	const char *tests;   /* the list given to --test, or NULL */
	int cpus[2];         /* the client's and the server's: a number, CPU_ANY or CPU_UNPINNED */
	struct exports exports;
	const char *open;                /* a saved run to show instead of measuring, or NULL */
	const char *old_file, *new_file; /* the two saved runs, for --compare */
};

void options_print_help(const struct options *options);

/* Parses the remaining flags even after a wrong one, so that out->json is right on failure too. */
int options_parse(int argc, char **argv, struct options *out);
