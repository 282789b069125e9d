/* Skipping a case. A skip is either by design, or for something that this host lacks. With SHUNT_TEST_NO_SKIPS=1 the
 * second kind fails the case, so that a host which should run everything cannot quietly run less. */
#pragma once

enum { EXIT_SKIPPED = 77 };

/* A program, a privilege or a kernel feature. */
_Noreturn void skip_for_lack_of(const char *what);
/* For a case that is not meant for this path, build or form. */
_Noreturn void skip_by_design(const char *reason);
/* Counts as a lack, unless skips.c lists the calling function. */
#define skip_case() skip_from(__func__)
_Noreturn void skip_from(const char *function);

/* These are by design. The first is for what kernel TCP lacks, or does differently. */
void skip_on_kernel(void);
void skip_unless_on(const char *path);
void skip_on(const char *path, const char *reason);
