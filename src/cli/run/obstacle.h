/* Finds what would stop shunt's libraries from working in a program, such as static linking, so that `shunt run` can
 * warn before it executes the program. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct obstacle {
	const char *what; /* as in "is statically linked" */
	/* The program's loader would print errors about shunt's libraries, so they are left out. Otherwise they stay in
	 * LD_PRELOAD, for the programs that this one starts. */
	bool refuses_libraries;
	bool allows_verbs;          /* Go calls libibverbs through cgo, so the software device serves it */
	char interpreter[PATH_MAX]; /* for a script, the interpreter that has the obstacle; otherwise empty */
};

/* Looks `name` up as execvp does. Returns false if there is no obstacle, or if the file does not show one. */
bool obstacle_find(const char *name, struct obstacle *out);
