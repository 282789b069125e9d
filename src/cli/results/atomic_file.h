/* Writes a file atomically, for export.c: the bytes go to a temporary file in the same folder, which is then
 * renamed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fails where atomic_file_write would be refused, and leaves nothing behind. */
int atomic_file_check(const char *file, bool overwrite);
int atomic_file_write(const char *file, bool overwrite, const void *bytes, size_t length);
/* Whether two names resolve to the same file, which need not exist yet. */
bool atomic_file_is_same(const char *one, const char *other);
