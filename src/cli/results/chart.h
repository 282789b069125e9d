/* The charts of a run: what each one plots. Every variant has its own, with a line for each transport. */
#pragma once

#include "cli/results/run.h"

/* An array with the `variant` and the `kind` (latency, percentiles or bandwidth) of each chart of these rows. */
json_t *chart_list(const json_t *rows);
/* A percentile curve is of `curve_size`, or of the smallest size if that is UINT64_MAX. Writes nothing if the chart
 * would have no points. */
void chart_draw(FILE *out, const json_t *chart, const json_t *run, uint64_t curve_size);
/* Fails unless a latency was measured at this size, or it is UINT64_MAX. */
int chart_check_curve_size(const json_t *run, uint64_t curve_size);
