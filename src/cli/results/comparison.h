/* shunt bench --compare: compares two saved runs, giving a JSON document that docs/reference/results.md describes. */
#pragma once

#include "cli/results/run.h"

/* NULL, with the problem set, if a file cannot be opened or the two have no result in common. */
json_t *comparison_make(const char *old_file, const char *new_file);
/* The document of a comparison that could not be made. */
json_t *comparison_failed(const char *error);
void comparison_print_table(const json_t *comparison);
