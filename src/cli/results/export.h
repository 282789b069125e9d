/* The files that a run is saved to. */
#pragma once

#include "cli/results/run.h"

struct exports {
	const char *json, *csv, *svg_folder; /* each may be NULL */
	bool overwrite;
};

/* Refuses what export_run could not write, and writes nothing. `rows` need only a `variant` and a `test` each, so this
 * can come before measuring. `source` is the file that the run came from, or NULL. */
int export_check(const struct exports *exports, const json_t *rows, const char *source);
/* `curve_size` is as for chart_draw. */
int export_run(const struct exports *exports, const json_t *run, uint64_t curve_size);
