/* Reads another process's stats page (base/stats_layout.h). The page is copied and never mapped, so that its owner
 * cannot make the reader fault. */
#pragma once

#include "cli/stat/snapshot.h"

/* Appends a row for each stats slot in use, including FACE_PROCESS, without `pid` or `process`. `folder` is the
 * process's /proc/PID/fd, and `name` the page's entry there. A damaged or unreadable page sets `warning`, and is no
 * failure. */
int read_stats_page(int folder, const char *name, struct array *rows, char warning[WARNING_MAX]);
