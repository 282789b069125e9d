/* Turns the options into the rows to measure, and the workload for each row. */
#pragma once

#include "cli/bench/report.h"

/* Allocates report->rows, with no results yet. The caller frees them. */
int plan_rows(struct report *report);
size_t plan_repeats(const struct params *params, const struct row *row);
/* Whether -C or -I has fixed the amount of work; if not, each run is given the same time. */
bool plan_is_fixed(const struct params *params);
struct workload plan_fixed_workload(const struct params *params, const struct row *row);
/* A workload of `amount` round trips, or for a bandwidth test one burst of `amount` messages. */
struct workload plan_workload(const struct row *row, uint64_t amount);
