/* Finds files under the prefix where this copy of shunt is installed. The build tree has the same layout. */
#pragma once

#include <limits.h>

/* Gives the absolute name of `relative`, such as "lib", under the parent of the running program's folder. That is the
 * prefix for bin/shunt, and PREFIX/libexec for libexec/shunt/shunt. */
int prefix_path(const char *relative, char path[PATH_MAX]);
