#pragma once

#include "starvation/harness/holdings.h"
#include "starvation/harness/scenario.h"
#include "starvation/harness/shortage.h"

struct trial {
	const struct scenario *scenario;
	enum role victim;
	struct shortage shortage;
	/* What each end may still hold at last. NULL to find that out. */
	const struct holdings *allowed;
};

struct verdict {
	bool passed, gave_error;
	struct refusals refusals;
	struct holdings kept[ROLES];
};

/* Prints what went wrong, if anything did. */
struct verdict run_trial(const struct trial *trial);
