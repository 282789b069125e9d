/* Finds what would keep shunt out of a program, before the program is run. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct obstacle {
	const char *what; /* as in "is statically linked" */
	/* Its loader would complain of our libraries. Any other program may pass them on to those that it starts. */
	bool refuses_libraries;
	char interpreter[PATH_MAX]; /* what has the obstacle, if the program is a script; otherwise empty */
};

/* Looks the name up as execvp does. False if there is no obstacle, or if the file does not tell. */
bool obstacle_find(const char *name, struct obstacle *out);
