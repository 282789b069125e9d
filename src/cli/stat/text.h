/* Other processes' text, in the character set of LC_CTYPE. */
#pragma once

#include <stddef.h>

/* Puts '?' for each byte that is no character, and for each character that takes no room of its own: controls, and
 * marks that would reorder the line. */
void text_clean(char *text);
/* The terminal cells that a clean text takes. */
int text_width(const char *text);
/* How many bytes of a clean text fit in that many cells. */
int text_fit(const char *text, int width);
