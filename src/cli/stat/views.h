/* The ways to show connections, each on standard output. */
#pragma once

#include "cli/stat/options.h"

void stat_print_table(const struct snapshot *snapshot);
int stat_print_json(const struct snapshot *snapshot);
/* It reorders the rows. */
void stat_print_prometheus(struct snapshot *snapshot);
/* Until the user quits. */
int stat_watch(const struct stat_options *options);
