/* What the subcommands share in reading their flags. */
#pragma once

#include "cli/nearest.h"

#include <getopt.h>

/* As getopt_long, but a wrong flag gives '?' with the problem set. `letters` starts with ":" or "+:". */
int flags_next(int argc, char **argv, const char *letters, const struct option *flags);
/* For a value of --FLAG that is being refused, with the search's word inside it. If a name was near, the problem
 * becomes the value as it was probably meant. Call it before failing with what is allowed, which is then the fallback.
 */
void flags_suggest(const char *flag, const char *value, const struct nearest *nearest);
/* The same, where the whole value may have been meant as one word. */
void flags_suggest_word(const char *flag, const char *value, const char *word);
/* Fails, saying what is wrong with this value of --path. */
int flags_refuse_paths(const char *list);
/* Checks the value of --path and makes it SHUNT_PATH, for this process and for what it starts. */
int flags_set_paths(const char *list);
/* Checks the SHUNT_* settings, and gives the paths that they allow unless `paths` is NULL. */
int flags_check_settings(unsigned *paths);
/* Prints a line for each SHUNT_* variable that is no setting. That is no failure: a later release may know it. */
void flags_hint_at_settings(void);
