/* Flag parsing that the subcommands share, including "did you mean" suggestions. */
#pragma once

#include "cli/nearest.h"

#include <getopt.h>

/* As getopt_long, but a wrong flag gives '?' with the problem set. `letters` starts with ":" or "+:". */
int flags_next(int argc, char **argv, const char *letters, const struct option *flags);
/* Suggests a correction for a wrong `value` of --FLAG. nearest->word must point into `value`. If a name was near that
 * word, sets the problem to the corrected value. Call this before failing with the list of allowed values: only the
 * first problem is kept, so the list is shown when there is no suggestion. */
void flags_suggest(const char *flag, const char *value, const struct nearest *nearest);
/* As flags_suggest, with `word` as the only candidate for the whole value. */
void flags_suggest_word(const char *flag, const char *value, const char *word);
/* Fails, saying what is wrong with this value of --path. */
int flags_refuse_paths(const char *list);
/* Checks the value of --path and makes it SHUNT_PATH, for this process and for what it starts. */
int flags_set_paths(const char *list);
/* Checks the SHUNT_* settings, and gives the paths that they allow unless `paths` is NULL. */
int flags_check_settings(unsigned *paths);
/* Prints a line for each SHUNT_* variable that is no setting. That is no failure: a later release may know it. */
void flags_hint_at_settings(void);
