/* Conformance cases. A case asserts nothing: it prints what it saw on one line, and two devices conform if their lines
 * are equal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct conformance_case {
	const char *name; /* NULL ends a table */
	void (*run)(int variant);
	int variant;
	/* Why Soft-RoCE is no oracle for it, if it is not. Such a case runs only on request. */
	const char *departure;
};

extern const struct conformance_case transfer_cases[], datagram_cases[], queue_cases[], object_cases[], state_cases[],
	error_cases[], manager_cases[], option_cases[], window_cases[];

/* Adds a word to the line. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* These three print the outcome of a call, for each of rdma-core's conventions for failure. */
void say_error(const char *what, int error);
void say_result(const char *what, int result);
void say_made(const char *what, const void *object);
void say_whether(const char *what, bool is_so);

/* Ends a case whose preparation has failed. */
_Noreturn void give_up(const char *what);
#define NEED(condition) ((condition) ? (void)0 : give_up(#condition))
