/* Colour in a command's output, only where a person will see it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum colour { COLOUR_NONE, COLOUR_BOLD, COLOUR_DIM, COLOUR_GREEN, COLOUR_YELLOW, COLOUR_RED, COLOUR_CYAN };

/* True if `out` is a terminal, TERM is set and is not "dumb", and NO_COLOR is unset or empty (no-color.org). */
bool colour_is_wanted(FILE *out);
/* As fprintf, in that colour if colour is wanted. Widths in `format` count the text alone. */
__attribute__((format(printf, 3, 4))) void colour_print(FILE *out, enum colour colour, const char *format, ...);
