/* Running a seccomp filter's program, to learn what it would do to a call without making that call. */
#pragma once

#include <linux/filter.h>

#include "base/sandbox_calls.h"

/* From best to worst. */
enum call_verdict { VERDICT_ALLOWED, VERDICT_REFUSED, VERDICT_KILLED };

/* True only of a program that the kernel is sure to reject. */
bool seccomp_program_is_malformed(const struct sock_fprog *program);
/* The worst verdict that the filter can give `call`, over all values of the arguments that vary. The program must not
 * be malformed. */
enum call_verdict seccomp_program_run(const struct sock_fprog *program, const struct sandbox_call *call);
