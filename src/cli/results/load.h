/* Loads a saved run, in JSON or CSV. The format is detected from the contents, not from the file name. */
#pragma once

#include "cli/results/run.h"

/* Returns a document that schema_accept has checked, or NULL with a problem that names the file. */
json_t *load_run(const char *file);
