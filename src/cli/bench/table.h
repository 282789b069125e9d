/* A run as the table that people read. */
#pragma once

#include <jansson.h>

/* Prints nothing for a run without results. */
void table_print(const json_t *run);
