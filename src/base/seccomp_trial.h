/* Learning what a filter that cannot be read does to each of sandbox_calls, by making them in a child process.
 *
 * The program does not see the child: it dumps no core, sends no SIGCHLD, holds no copy of a descriptor, and is reaped
 * at once, by a kind of wait that programs do not use. */
#pragma once

#include "base/seccomp_program.h"

/* The only call that the parent makes besides mmap, munmap and rt_sigprocmask. A filter that kills for it kills the
 * program. */
static const struct sandbox_call trial_clone = CALL(clone, NEEDED, KNOWN(CLONE_VFORK | CLONE_FILES));

/* Fills in an enum call_verdict for each row. Returns 0, or a negative errno if no child can be made. */
int seccomp_trial(uint8_t verdicts[SANDBOX_CALL_COUNT]);
