/* Runs each case in a process of its own, under a deadline. So a case starts with a library that has read no setting
 * and started no thread, may change signals and limits freely, and need not close what it opened. */
#pragma once

#include "support/skips.h"

#include <stddef.h>

struct test_case {
	const char *name;
	void (*run)(void);
	void (*run_with)(int variant);
	int variant;
};

/* clang-format off */
#define CASE(function) { .name = #function, .run = (function) }
#define CASE_WITH(function, value) { .name = #function "/" #value, .run_with = (function), .variant = (value) }
/* clang-format on */
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Runs the cases and returns main's exit status. The program's one optional argument is a pattern for the cases to run,
 * such as '*peek*'. */
int run_cases(const struct test_case *cases, size_t count, int argc, char **argv);

/* Marks this run of the case as inconclusive: it did not fail, but has not shown what it should. The runner repeats the
 * case, which must then pass conclusively twice before its fourth inconclusive run. A whole program's inconclusive runs
 * are limited too. Use it, from any thread or child, for a precondition that a busy host can spoil, and never for a
 * wrong result. */
void mark_inconclusive(void);
