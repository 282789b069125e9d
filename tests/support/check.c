#include "support/check.h"

#include <string.h>

int check_ok(long result, const char *call, const char *file, int line)
{
	if (result < 0) {
		print_error("%s failed: %s\n", call, strerror(errno));
		_fail(file, line);
	}
	return (int)result;
}

void check_fails(long result, int error, const char *call, const char *file, int line)
{
	if (result == -1 && errno == error)
		return;
	print_error("%s gave %ld (%s), not -1 (%s)\n", call, result, result < 0 ? strerror(errno) : "success",
	            strerror(error));
	_fail(file, line);
}
