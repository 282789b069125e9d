#include "support/skips.h"

#include "support/check.h"
#include "support/environment.h"

#include <stdlib.h>
#include <unistd.h>

void skip_for_lack_of(const char *what)
{
	print_error("this host lacks %s%s\n", what, forbids_skips() ? ", and SHUNT_TEST_NO_SKIPS is set" : "");
	_exit(forbids_skips() ? EXIT_FAILURE : EXIT_SKIPPED);
}

void skip_by_design(const char *reason)
{
	print_error("%s\n", reason);
	_exit(EXIT_SKIPPED);
}

void skip_on_kernel(void)
{
	if (on_kernel())
		_exit(EXIT_SKIPPED);
}

void skip_on(const char *path, const char *reason)
{
	if (!on_path(path))
		return;
	print_error("not on %s: ", path);
	skip_by_design(reason);
}

void skip_unless_on(const char *path)
{
	if (on_path(path))
		return;
	print_error("only on %s\n", path);
	_exit(EXIT_SKIPPED);
}
