/* Cleans and measures text that comes from other processes, in the character set of LC_CTYPE. */
#pragma once

#include <stddef.h>

/* Replaces with '?' each invalid byte, and each character that has no width: controls, and marks that would reorder the
 * line. */
void text_clean(char *text);
/* The terminal cells that a clean text takes. */
int text_width(const char *text);
/* How many bytes of a clean text fit in that many cells. */
int text_fit(const char *text, int width);
