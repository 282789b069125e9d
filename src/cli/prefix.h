/* Where this copy of shunt is installed. The build tree has the same shape. */
#pragma once

#include <limits.h>

/* The full name of something under the prefix, such as "lib". In libexec/shunt/shunt it is under libexec. */
int prefix_path(const char *relative, char path[PATH_MAX]);
