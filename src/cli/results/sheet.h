/* Writes and reads a run as a CSV sheet. There is a line for each result, which also repeats the fields of the whole
 * run, so that lines can be sorted and filtered. A column's name is the key path of its field. */
#pragma once

#include "cli/results/run.h"

/* The last column counts the results, as nothing else would show that a file was cut at the end of a line. */
#define SHEET_COUNT_COLUMN "result_count"
/* Text that starts with one of these is written with a ' before it. A spreadsheet could otherwise run it as a formula,
 * or drop its own leading '. */
#define SHEET_GUARDED_STARTS "=+-@ '"

void sheet_write(FILE *out, const json_t *run);
/* Returns the document, which the caller must check with schema_accept; or NULL, with a problem worded to follow the
 * file's name. */
json_t *sheet_read(const char *text, size_t length);
