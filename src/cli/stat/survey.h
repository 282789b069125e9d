/* Gathers the connections of every process into a snapshot. */
#pragma once

#include "cli/stat/filter.h"

/* On failure `out` is empty. */
int survey_take(const struct filter *filter, struct snapshot *out);
