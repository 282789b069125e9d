#include "support/runner.h"

#include "support/calls.h"
#include "support/check.h"
#include "support/child.h"
#include "support/environment.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, ATTEMPTS = 10 };

static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS };
static struct sigaction crash_actions[COUNT_OF(crash_signals)];
static atomic_bool *doubted;

static void skip_if_listed(const char *name)
{
	char pattern[128], reason[256];
	if (!test_skips_file())
		return;
	FILE *file = fopen(test_skips_file(), "re");
	assert_non_null(file);
	while (fscanf(file, "%127s %255[^\n]", pattern, reason) == 2)
		if (fnmatch(pattern, name, 0) == 0)
			skip_on(test_path(), reason);
	fclose(file);
}

static _Noreturn void run_here(const struct test_case *test)
{
	/* cmocka would otherwise jump back into its runner, which is wrong from a thread or a child. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	/* Its handlers would hide a sanitizer's report. */
	for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
		sigaction(crash_signals[i], &crash_actions[i], NULL);
	skip_if_listed(test->name);
	if (test->run)
		test->run();
	else
		test->run_with(test->variant);
	exit(EXIT_SUCCESS); /* not _exit, so that leaks are looked for */
}

static void run_apart(const struct test_case *test)
{
	pid_t pid = fork_child();
	if (pid == 0)
		run_here(test);
	int status = reap_child(pid, case_limit_ms());
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	if (status != 0)
		fail_msg("wait status %#x on path %s with seed %u", status, test_path(), test_seed());
}

static void run_until_conclusive(void **state)
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		*doubted = false;
		run_apart(*state);
		if (!*doubted)
			return;
	}
	fail_msg("in doubt after %d runs on path %s with seed %u", ATTEMPTS, test_path(), test_seed());
}

int run_cases(const struct test_case *cases, size_t count, int argc, char **argv)
{
	struct CMUnitTest tests[count];
	for (size_t i = 0; i < count; i++)
		tests[i] =
			(struct CMUnitTest){ cases[i].name, run_until_conclusive, .initial_state = (void *)&cases[i] };
	for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &crash_actions[i]);
	doubted = shared_memory(sizeof *doubted);
	choose_calls();
	cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
	return _cmocka_run_group_tests(test_path(), tests, count, NULL, NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}

void doubt_case(void)
{
	*doubted = true;
}

void skip_case(void)
{
	_exit(EXIT_SKIPPED);
}

void skip_on_kernel(void)
{
	if (on_kernel())
		skip_case();
}

void skip_on(const char *path, const char *reason)
{
	if (!on_path(path))
		return;
	print_error("not on %s: %s\n", path, reason);
	skip_case();
}

void skip_unless_on(const char *path)
{
	if (on_path(path))
		return;
	print_error("only on %s\n", path);
	skip_case();
}
