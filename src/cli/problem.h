/* Error reporting for all of src/cli. "The problem" is one sentence for the user, held in a global. Only the first
 * problem set is kept, since later ones follow from it. Unless its comment says otherwise, a function in src/cli that
 * returns int gives 0, or one of the codes below with the problem set. */
#pragma once

#include <stddef.h>

enum {
	FAILED = -1,
	UNAVAILABLE = -2, /* one transport does not exist here, but the others can be measured */
};
enum { PROBLEM_MAX = 640, NAME_LIST_MAX = 400 };

__attribute__((format(printf, 1, 2))) void problem_set(const char *format, ...);
/* Set the problem and give the code. They are macros so that the compiler and the analyser see the value. */
#define fail(...) (problem_set(__VA_ARGS__), FAILED)
#define unavailable(...) (problem_set(__VA_ARGS__), UNAVAILABLE)

/* Returns the problem, always as printable ASCII. Empty if there is none. */
const char *problem_text(void);
/* Puts a context before the problem, making it "CONTEXT: PROBLEM". */
__attribute__((format(printf, 1, 2))) void problem_prefix(const char *format, ...);
void problem_print(const char *command);
void problem_clear(void);
/* Flushes standard output and returns `status`. If the output could not be written, says so and returns
 * EXIT_FAILURE. */
int status_after_output(int status);

/* Replaces all but printable ASCII with '?', so that untrusted text cannot control a terminal or break JSON. */
void make_printable(char *text);
/* Appends `prefix` and `name` to a list such as "a, b, c", for use in a message. */
void name_list_add(char list[NAME_LIST_MAX], const char *prefix, const char *name);
