/* Reads another process's stats page (base/stats_layout.h). The page is copied and never mapped, so that its owner
 * cannot make the reader fault. */
#pragma once

#include "cli/stat/snapshot.h"

struct stats_copy {
	struct array rows; /* one for each stats slot in use, including FACE_PROCESS, without `pid` or `process` */
	struct total_counts totals;
	bool is_read, has_totals;
	char warning[WARNING_MAX];
};

/* Fills in `out`, which starts as zeros. `folder` is the process's /proc/PID/fd, and `name` the page's entry there. A
 * damaged or unreadable page sets `warning`, and is no failure. */
int read_stats_page(int folder, const char *name, struct stats_copy *out);
