/* Writes a file whole or not at all: its bytes go to a neighbour, which then takes its name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fails where whole_file_write would be refused, and leaves nothing behind. */
int whole_file_check(const char *file, bool overwrite);
int whole_file_write(const char *file, bool overwrite, const void *bytes, size_t length);
/* Whether two names lead to one place, which need not exist yet. */
bool whole_file_is_same(const char *one, const char *other);
