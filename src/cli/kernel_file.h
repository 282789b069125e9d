/* Reads one-line files in /proc and /sys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Reads the first line, without its newline, of the file that `format` names. Returns false, with `out` empty, if the
 * file is missing or the line is empty. */
__attribute__((format(printf, 3, 4))) bool kernel_file_read(char *out, size_t size, const char *format, ...);
