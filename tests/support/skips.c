#include "support/skips.h"

#include "support/check.h"
#include "support/environment.h"
#include "support/runner.h"
#include "support/usage.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
enum { IS_X86 = true };
#else
enum { IS_X86 = false };
#endif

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

static bool is_by_design(const char *function)
{
	const struct {
		const char *function;
		bool applies;
	} designs[] = {
		{ "skip_in_short_form", true },
		{ "skip_with_large_pages", true },
		{ "a_host_may_be_a_name", true },
		{ "leaving_lets_operations_finish", true },
		{ "catch_in_mid_access", true },
		{ "direct_access_needs_no_running_target", true },
		{ "idle_connections_add_nothing_to_a_fetch", sanitized() || !IS_X86 },
		{ "an_idle_endpoint_holds_under_a_mebibyte", sanitized() },
		{ "bytes_sent_before_the_end_arrive", sanitized() },
		{ "lend_memory", sanitized() },
		{ "a_fortified_read_still_checks_its_buffer", sanitized() },
		{ "a_connection_survives_a_peer_that_lacks", sanitized() },
		{ "a_write_passes_bytes_that_a_sleeper_left_unread", sanitized() },
	};
	for (size_t i = 0; i < COUNT_OF(designs); i++)
		if (strcmp(designs[i].function, function) == 0)
			return designs[i].applies;
	return false;
}

void skip_from(const char *function)
{
	if (is_by_design(function))
		_exit(EXIT_SKIPPED);
	print_error("%s: ", function);
	skip_for_lack_of("something that it needs");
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
