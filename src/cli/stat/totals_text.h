/* The processes' totals as lines of text, for `shunt stat --totals` and for the live view. */
#pragma once

#include "cli/stat/snapshot.h"

/* Calls `show` with each line, which has no newline. */
void totals_as_text(const struct snapshot *snapshot, void (*show)(const char *line, bool is_title, void *context),
                    void *context);
/* The percentage of all the processes' bytes that have gone by shm or rdma. Negative if there are no bytes. */
double totals_fast_share(const struct snapshot *snapshot);
