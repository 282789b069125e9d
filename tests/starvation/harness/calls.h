/* Makes system calls fail, whether or not they go through libc. A seccomp filter passes each call to a supervisor
 * thread, which asks shortage.h whether to refuse it. */
#pragma once

#include <stdbool.h>

bool can_supervise_calls(void);
/* Installs the filter for this thread and those that it starts later. If `filters` is false it passes no call on, but
 * still uses a thread and a descriptor, so that the counts of both stay comparable. */
void supervise_calls(bool filters);
/* Exempts the calls on one of the program's own descriptors from failing under the preload, since such a failure would
 * happen without shunt too. */
void exempt_descriptor(int fd, bool exempt);
