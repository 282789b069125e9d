/* Splits CSV text into records and cells with libcsv, for sheet_read.c. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* An array with an array of strings for each record that is not blank. Cells are printable ASCII, without the spaces
 * around them. If the quotes do not pair up, *intact is false and the records are those before the fault. */
json_t *records_parse(const char *text, size_t length, char delimiter, bool *intact);
