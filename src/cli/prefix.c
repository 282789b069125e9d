#include "cli/prefix.h"

#include "cli/problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static int find_own_file(char program[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", program, PATH_MAX - 1);
	if (length > 0) {
		program[length] = '\0';
		return 0;
	}
	const char *started_as = (const char *)getauxval(AT_EXECFN);
	if (!started_as || !realpath(started_as, program))
		return fail("cannot find where shunt is installed: %s", strerror(errno));
	return 0;
}

int prefix_path(const char *relative, char path[PATH_MAX])
{
	char prefix[PATH_MAX];
	if (find_own_file(prefix) < 0)
		return FAILED;
	for (int level = 0; level < 2; level++) {
		char *slash = strrchr(prefix, '/');
		if (slash)
			*slash = '\0';
	}
	if (snprintf(path, PATH_MAX, "%s/%s", prefix, relative) >= PATH_MAX)
		return fail("shunt's folder has too long a name");
	return 0;
}
