/* Whether running a file would raise this process's privileges, which makes the loader ignore LD_PRELOAD. */
#pragma once

#include <sys/stat.h>

enum privilege { PRIVILEGE_NONE, PRIVILEGE_USER, PRIVILEGE_GROUP, PRIVILEGE_CAPABILITIES };

enum privilege privilege_gained(const char *path, const struct stat *status);
