/* A script, played on kernel TCP and then under a preload. */
#pragma once

#include "run.h"

struct trial {
	struct script script;
	struct run kernel, subject;
};

bool trial_differs(struct trial *trial, int hang_timeout_ms);
/* Takes out as many steps as it can within the time, and leaves the runs of the shortest script that differed. */
void trial_shrink(struct trial *trial, int seconds);
void trial_print(const struct trial *trial);
