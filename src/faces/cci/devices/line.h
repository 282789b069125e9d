/* Reads the lines of a configuration file for config.c, normalised however they were typed or saved. */
#pragma once

#include <stdio.h>

enum line_result { LINE_READ, LINE_NONE_LEFT, LINE_TOO_LONG, LINE_NOT_TEXT };

/* Gives the next line without its ending, its comment, a byte-order mark or the spaces around it, and with each run of
 * spaces inside it as one. Only what is left has to fit. */
enum line_result line_read(FILE *file, char *out, size_t capacity);
