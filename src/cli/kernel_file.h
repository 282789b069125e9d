/* The short texts in /proc and /sys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first line of the file that `format` names, without its end. False, with `out` empty, if there is none. */
__attribute__((format(printf, 3, 4))) bool kernel_file_read(char *out, size_t size, const char *format, ...);
