/* A run as CSV: a line for each result, which also carries the fields of the whole run, so that lines can be sorted and
 * filtered. A column is named by the path of its field. */
#pragma once

#include "cli/results/run.h"

/* The last column counts the results, as nothing else would show that a file was cut at the end of a line. */
#define SHEET_COUNT_COLUMN "result_count"
/* A spreadsheet would run text that starts with one of these, so it gets a quote before it, as does a quote. */
#define SHEET_GUARDED_STARTS "=+-@ '"

void sheet_write(FILE *out, const json_t *run);
/* The document, still to be checked by schema_accept; or NULL, with a problem that reads on from the file's name. */
json_t *sheet_read(const char *text, size_t length);
