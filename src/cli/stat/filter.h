/* The --process and --port filters of shunt stat, off and on. A connection must match one of the processes and one of
 * the ports. An empty list matches everything. */
#pragma once

#include "cli/stat/snapshot.h"

enum { FILTER_MAX = 64 };

struct filter {
	size_t process_count, port_count;
	const char *processes[FILTER_MAX];
	uint16_t ports[FILTER_MAX];
};

/* Each takes the value of its flag, which must outlive the filter. */
int filter_add_process(struct filter *filter, const char *word);
int filter_add_pid(struct filter *filter, const char *word);
int filter_add_port(struct filter *filter, const char *word);

/* `name` is the process's name as in /proc/PID/comm. */
bool filter_allows_process(const struct filter *filter, pid_t pid, const char *name);
bool filter_allows_ports(const struct filter *filter, const struct row *row);
