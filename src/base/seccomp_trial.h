/* Learning what a filter that cannot be read does to each of sandbox_calls, by making them in a child process.
 *
 * The program does not see the child: it dumps no core, sends no SIGCHLD, holds no copy of a descriptor, and is reaped
 * at once, by a kind of wait that programs do not use. */
#pragma once

#include "base/seccomp_program.h"

/* What the parent calls beside mmap, munmap and rt_sigprocmask. A filter that kills for this kills the program. */
static const struct sandbox_call trial_clone = CALL(clone, NEEDED, KNOWN(CLONE_VFORK | CLONE_FILES));

/* Gives an enum call_fate for each row, or a negative errno if there can be no child. */
int seccomp_trial(uint8_t fates[SANDBOX_CALL_COUNT]);
