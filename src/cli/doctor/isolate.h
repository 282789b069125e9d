/* Runs one of the doctor's attempts in a child process, so that a kill or a hang becomes a finding and does not end the
 * doctor. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>
#include <stddef.h>

enum { ISOLATE_OUTPUT_MAX = 4096 };

/* How the child process ended. */
struct child_result {
	int signal; /* that killed the child, or 0 */
	bool timed_out;
	char problem[PROBLEM_MAX];       /* empty if the try succeeded */
	char output[ISOLATE_OUTPUT_MAX]; /* the start of its standard output and error */
};

/* Runs `attempt` in a child, and returns whether it succeeded. `attempt` returns 0, or FAILED with the problem set. It
 * gets a shared copy of the `size` bytes at `data`. What it or its own children write there is copied back, however it
 * ends. */
bool isolate(int (*attempt)(void *data), void *data, size_t size, int timeout_s, struct child_result *child_result);
