/* Makes system calls fail, whether or not they go through libc. A seccomp filter passes each call to a supervisor
 * thread, which asks shortage.h whether to refuse it. */
#pragma once

#include <stdbool.h>

bool can_supervise_calls(void);
/* Installs the filter for this thread and those that it starts later. If `filters` is false it passes no call on, but
 * still uses a thread and a descriptor, so that the counts of both stay comparable. */
void supervise_calls(bool filters);
/* As supervise_calls, for a program that must have only one thread. The supervisor is a child, which ends with it. */
void supervise_calls_from_child(void);
/* Exempts the calls on one of the program's own descriptors from failing under the preload, since such a failure would
 * happen without shunt too. */
void exempt_descriptor(int fd, bool exempt);
