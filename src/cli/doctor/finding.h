/* What one check found. Its texts are printable ASCII, whatever went into them. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>

enum verdict {
	VERDICT_OK,
	VERDICT_ABSENT,  /* not to be had here, or turned off, and that is no fault */
	VERDICT_SKIPPED, /* what it depends on does not work */
	VERDICT_WARNING,
	VERDICT_FAILED,
	VERDICT_COUNT,
};

struct finding {
	const char *check;
	enum verdict verdict;
	bool is_essential; /* it counts even where --path says what matters */
	char summary[PROBLEM_MAX];
	char cause[PROBLEM_MAX], remedy[PROBLEM_MAX]; /* empty if there is none */
};

const char *verdict_name(enum verdict verdict);

__attribute__((format(printf, 3, 4))) void finding_set(struct finding *finding, enum verdict verdict,
                                                       const char *summary, ...);
__attribute__((format(printf, 2, 3))) void finding_cause(struct finding *finding, const char *format, ...);
/* Only for a cause that has been confirmed: a guess would send the operator the wrong way. */
__attribute__((format(printf, 2, 3))) void finding_remedy(struct finding *finding, const char *format, ...);
