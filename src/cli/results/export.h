/* Saves a run as JSON, CSV and SVG charts, for the --export-* flags of shunt bench. */
#pragma once

#include "cli/results/run.h"

struct exports {
	const char *json, *csv, *svg_folder; /* each may be NULL */
	bool overwrite;
};

/* Fails if export_run could not write its files, and leaves no file behind. Each of `rows` needs only a `variant` and a
 * `test`, so this can be called before measuring. `source` is the file that the run was loaded from, or NULL. */
int export_check(const struct exports *exports, const json_t *rows, const char *source);
/* `curve_size` is as for chart_draw. */
int export_run(const struct exports *exports, const json_t *run, uint64_t curve_size);
