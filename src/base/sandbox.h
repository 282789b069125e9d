/* What the process's seccomp filters let shunt call. A filter belongs to a thread, but the answers hold for all
 * threads.
 *
 * A filter that the preload sees installed is evaluated. Any other filter is looked for at the first question and tried
 * in a child, so a process that asks nothing pays nothing. Every function is safe under any lock and in a signal
 * handler. */
#pragma once

#include <stdbool.h>

struct sock_fprog;

/* Whether the optional system call `number` may be made. Under a filter, only a call with a row in base/sandbox_calls.h
 * may. */
bool sandbox_allows(long number);
/* As sandbox_allows, but false until another question has been asked. This makes no system call. */
bool sandbox_is_known_to_allow(long number);
/* Whether every call that is not optional may be made. False can be temporary, if descriptors or processes were
 * short. */
bool sandbox_allows_essentials(void);
/* Whether asking would start a trial, which a filter that kills for clone makes fatal. */
bool sandbox_needs_trial(void);

enum { SANDBOX_CALLS_MAX = 160 };

/* The calls that one filter forbids. */
struct sandbox_limits {
	bool forbids[SANDBOX_CALLS_MAX]; /* for each row of sandbox_calls */
	bool forbids_essentials, forbids_trial;
};

/* Works out what a filter's program forbids. NULL stands for an unknown filter, which forbids everything. */
void sandbox_evaluate(const struct sock_fprog *program, struct sandbox_limits *out);
/* Call sandbox_impose before the filter is installed, and sandbox_lift if installing it then fails. */
void sandbox_impose(const struct sandbox_limits *limits);
void sandbox_lift(const struct sandbox_limits *limits);
/* Whether some filter that was evaluated forbids an essential call. This makes no system call. */
bool sandbox_is_known_to_forbid_essentials(void);
