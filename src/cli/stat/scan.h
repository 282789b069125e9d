/* Scans every process in /proc, and gathers their connections into a snapshot. */
#pragma once

#include "cli/stat/filter.h"

/* On failure `out` is empty. */
int scan_processes(const struct filter *filter, struct snapshot *out);
