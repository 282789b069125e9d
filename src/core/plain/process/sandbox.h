/* Whether the process's seccomp filters let plain connections move. */
#pragma once

#include <stdbool.h>

/* Ask before each handshake and before the stats page is made; the reason for a refusal is DISABLED_SECCOMP. The first
 * call may try an inherited filter in a child process. Later ones make no system call. */
bool sandbox_allows_sessions(void);

struct sandbox_limits;

/* Whether this call of seccomp or prctl may install a filter, and if so what that would forbid. */
bool sandbox_predict(long number, const long *a, struct sandbox_limits *out);
