/* Decides which charts a run has and what they plot; plot.h draws them. Each variant has its own charts, with a line
 * for each transport. */
#pragma once

#include "cli/results/run.h"

/* An array with the `variant` and the `kind` (latency, percentiles or bandwidth) of each chart of these rows. */
json_t *chart_list(const json_t *rows);
/* Writes one chart from chart_list as SVG, or nothing if it would have no points. A percentile chart shows the message
 * size `curve_size`, or the smallest size if that is UINT64_MAX. */
void chart_draw(FILE *out, const json_t *chart, const json_t *run, uint64_t curve_size);
/* Fails unless `curve_size` is UINT64_MAX or the run measured a latency at that size. */
int chart_check_curve_size(const json_t *run, uint64_t curve_size);
