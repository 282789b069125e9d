/* Runs a try in a child process, so that a kill or a hang is a finding and not the doctor's end. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>
#include <stddef.h>

enum { ISOLATE_OUTPUT_MAX = 4096 };

struct fate {
	int signal; /* that killed the child, or 0 */
	bool timed_out;
	char problem[PROBLEM_MAX];       /* empty if the try succeeded */
	char output[ISOLATE_OUTPUT_MAX]; /* the start of its standard output and error */
};

/* `attempt` fails with the problem set. What it, or a process that it forks, writes to the `size` bytes of `data` comes
 * back however it ends. Returns whether it succeeded. */
bool isolate(int (*attempt)(void *data), void *data, size_t size, int timeout_s, struct fate *fate);
