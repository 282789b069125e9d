/* What the subcommands share in reading their flags. */
#pragma once

#include <getopt.h>

/* As getopt_long, but a wrong flag gives '?' with the problem set. `letters` starts with ":" or "+:". */
int flags_next(int argc, char **argv, const char *letters, const struct option *flags);
/* Checks the value of --path and makes it SHUNT_PATH, for this process and for what it starts. */
int flags_set_paths(const char *list);
/* Checks the SHUNT_* settings, and gives the paths that they allow unless `paths` is NULL. */
int flags_check_settings(unsigned *paths);
