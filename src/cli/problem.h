/* What went wrong, as one sentence for the user. The first problem is kept, since later ones follow from it.
 * Throughout the command line, a function that returns int gives 0, or one of the codes below with the sentence set. */
#pragma once

#include <stddef.h>

enum {
	FAILED = -1,
	UNAVAILABLE = -2, /* a transport cannot be had here, and the others can still be measured */
};
enum { PROBLEM_MAX = 640, NAME_LIST_MAX = 400 };

__attribute__((format(printf, 1, 2))) void problem_set(const char *format, ...);
/* Macros, so that the compiler and the analyser see the value. */
#define fail(...) (problem_set(__VA_ARGS__), FAILED)
#define unavailable(...) (problem_set(__VA_ARGS__), UNAVAILABLE)

/* Printable ASCII, whatever went into it; empty if there is no problem. */
const char *problem_text(void);
/* Says where the problem arose: "CONTEXT: PROBLEM". */
__attribute__((format(printf, 1, 2))) void problem_prefix(const char *format, ...);
void problem_print(const char *command);
void problem_clear(void);
/* The exit status of a command that gave `status`: a failure, with a message, if its output could not be written. */
int status_after_output(int status);

/* Replaces all but printable ASCII, so that outside text cannot steer a terminal or break JSON. */
void make_printable(char *text);
/* Grows a list such as "a, b, c" of the values that a message allows. */
void name_list_add(char list[NAME_LIST_MAX], const char *prefix, const char *name);
