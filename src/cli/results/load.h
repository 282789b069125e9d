/* Opens a saved run. What the file holds decides how it is read, not its name. */
#pragma once

#include "cli/results/run.h"

/* A checked document whose text is printable; or NULL, with a problem that names the file. */
json_t *load_run(const char *file);
