/* The output formats of shunt stat. Each writes to standard output. */
#pragma once

#include "cli/stat/options.h"

void stat_print_table(const struct snapshot *snapshot);
void stat_print_totals(const struct snapshot *snapshot);
int stat_print_json(const struct snapshot *snapshot);
/* Reorders the snapshot's rows. */
void stat_print_prometheus(struct snapshot *snapshot);
/* Runs the live view until the user quits. */
int stat_watch(const struct stat_options *options);
