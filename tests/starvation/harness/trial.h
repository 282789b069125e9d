/* Runs one trial for campaign.c: a scenario in two child processes, one of which (the victim) has a shortage. */
#pragma once

#include "starvation/harness/resource_usage.h"
#include "starvation/harness/scenario.h"
#include "starvation/harness/shortage.h"

struct trial {
	const struct scenario *scenario;
	enum role victim;
	struct shortage shortage;
	/* What each end may still hold when the trial ends. NULL for a control run, which measures that. */
	const struct resource_usage *allowed;
};

struct trial_result {
	bool passed, gave_error;
	struct refusals refusals;
	struct resource_usage kept[ROLES];
};

/* Prints what went wrong, if anything did. */
struct trial_result run_trial(const struct trial *trial);
