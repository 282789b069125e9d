/* Reads another process's counter pages (base/stats_layout.h). They are copied and never mapped, so that their owner
 * cannot fault the reader. */
#pragma once

#include "cli/stat/snapshot.h"

/* Appends a row for each entry, FACE_PROCESS included, with no pid or process. `name` is a descriptor's in the
 * process's folder of them. Whatever is wrong with the pages goes to `warning`, and is no failure. */
int counter_pages_read(int folder, const char *name, struct array *rows, char warning[WARNING_MAX]);
