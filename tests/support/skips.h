/* Skipping a case. A skip is either by design, or for something that this host lacks. With SHUNT_TEST_NO_SKIPS=1 the
 * second kind fails the case, so that a host which should run everything cannot quietly run less. */
#pragma once

enum { EXIT_SKIPPED = 77 };

/* Skips because the host lacks `what`: a program, a privilege or a kernel feature. */
_Noreturn void skip_for_lack_of(const char *what);
/* Skips a case that is not meant for this path, this build, or the quick run. */
_Noreturn void skip_by_design(const char *reason);
/* These three skip by design. skip_on_kernel is for what kernel TCP lacks, or does differently. */
void skip_on_kernel(void);
void skip_unless_on(const char *path);
void skip_on(const char *path, const char *reason);
