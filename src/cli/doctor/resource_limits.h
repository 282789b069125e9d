/* Resource limits as the cause of a failure. */
#pragma once

#include "cli/doctor/finding.h"

#define RAISE_LOCKED_MEMORY                                                                                            \
	"raise the limit with 'ulimit -l unlimited', systemd's LimitMEMLOCK=infinity or Docker's "                     \
	"'--ulimit memlock=-1'"

/* If `problem` is a want of descriptors and the limit is indeed low, gives the finding that cause and returns true. */
bool limits_explain_descriptors(const char *problem, struct finding *finding);
