/* Which system calls change the privileges of the thread that makes them. confinement.c asks. `a` is the call's
 * arguments. */
#pragma once

#include <stdbool.h>

/* Whether the call may change privileges, judged from its number and arguments alone. */
bool privileges_may_change(long number, const long *a);
/* For such a call: whether it only sets the ids that the thread has already. This asks the kernel. */
bool privileges_would_stay(long number, const long *a);
