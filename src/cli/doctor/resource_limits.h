/* Explains a failure by a resource limit. resource_limits.c also has the descriptors and locked-memory checks. */
#pragma once

#include "cli/doctor/finding.h"

#define RAISE_LOCKED_MEMORY                                                                                            \
	"raise the limit with 'ulimit -l unlimited', systemd's LimitMEMLOCK=infinity or Docker's "                     \
	"'--ulimit memlock=-1'"

/* If `problem` reports a lack of descriptors and RLIMIT_NOFILE is indeed low, sets that as the finding's cause and
 * returns true. */
bool limits_explain_descriptors(const char *problem, struct finding *finding);
