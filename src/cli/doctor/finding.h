/* The result of one of the doctor's checks. Its texts are always printable ASCII. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>

enum verdict {
	VERDICT_OK,
	VERDICT_ABSENT,  /* missing or turned off, which is no fault */
	VERDICT_SKIPPED, /* what it depends on does not work */
	VERDICT_WARNING,
	VERDICT_FAILED,
	VERDICT_COUNT,
};

struct finding {
	const char *check;
	enum verdict verdict;
	bool is_essential; /* affects the exit status even when --path is given */
	char summary[PROBLEM_MAX];
	char cause[PROBLEM_MAX], remedy[PROBLEM_MAX]; /* empty if there is none */
};

const char *verdict_name(enum verdict verdict);

__attribute__((format(printf, 3, 4))) void finding_set(struct finding *finding, enum verdict verdict,
                                                       const char *summary, ...);
__attribute__((format(printf, 2, 3))) void finding_cause(struct finding *finding, const char *format, ...);
/* Sets the remedy. Give one only for a confirmed cause, since a guess would mislead the operator. */
__attribute__((format(printf, 2, 3))) void finding_remedy(struct finding *finding, const char *format, ...);
