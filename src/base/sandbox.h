/* What the process's seccomp filters let shunt call. A filter belongs to a thread, but the answers hold for all
 * threads.
 *
 * A filter that the preload sees installed is evaluated. Any other is looked for at the first question and tried in a
 * child, so a process that asks nothing pays nothing. Every function is safe under any lock and in a signal handler. */
#pragma once

#include <stdbool.h>

struct sock_fprog;

/* Whether an optional call may be made. Under a filter, that needs a row in base/sandbox_calls.h. */
bool sandbox_allows(long number);
/* Whether every call that is not optional may be. False may pass, if descriptors or processes were short. */
bool sandbox_allows_essentials(void);

enum { SANDBOX_CALLS_MAX = 160 };

/* What one filter takes away. */
struct sandbox_limits {
	bool forbids[SANDBOX_CALLS_MAX]; /* for each row */
	bool forbids_essentials, forbids_trial;
};

/* With NULL, for a filter that is not known, it forbids everything. */
void sandbox_evaluate(const struct sock_fprog *program, struct sandbox_limits *out);
/* Before the filter is installed, and after that has failed. */
void sandbox_impose(const struct sandbox_limits *limits);
void sandbox_lift(const struct sandbox_limits *limits);
/* Whether some filter that was evaluated forbids an essential call. This makes no system call. */
bool sandbox_is_known_to_be_tight(void);
