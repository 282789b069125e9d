/* Prints the JSON document of a run, measured or saved, as the table of shunt bench. */
#pragma once

#include <jansson.h>

/* Prints nothing for a run without results. */
void table_print(const json_t *run);
