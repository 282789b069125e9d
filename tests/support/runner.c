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

/* With these limits, a case that is conclusive in one run of ten passes one time in seven, and a case that is
 * conclusive in nine runs of ten fails one time in 3,000. */
enum { CASE_RETRIES_MAX = 3, PASSES_AFTER_RETRY = 2, CASES_PER_RETRY = 5 };

static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS };
static struct sigaction crash_actions[COUNT_OF(crash_signals)];
static atomic_bool *is_inconclusive;
static int program_retries, program_retries_max;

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
	/* Restore the signal actions, since cmocka's handlers would hide a sanitizer's report. */
	for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
		sigaction(crash_signals[i], &crash_actions[i], NULL);
	skip_if_listed(test->name);
	if (test->run)
		test->run();
	else
		test->run_with(test->variant);
	exit(EXIT_SUCCESS); /* not _exit, so that leaks are looked for */
}

static void run_in_child(const struct test_case *test)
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
	const struct test_case *test = *state;
	for (int retries = 0, passes = 0; passes < (retries ? PASSES_AFTER_RETRY : 1);) {
		*is_inconclusive = false;
		run_in_child(test);
		if (!*is_inconclusive) {
			passes++;
			continue;
		}
		print_error("in doubt: %s\n", test->name); /* .ci/run counts these lines over the suite */
		retries++;
		if (++program_retries > program_retries_max || retries > CASE_RETRIES_MAX)
			fail_msg("%d doubts of this case and %d of this program, on path %s with seed %u", retries,
			         program_retries, test_path(), test_seed());
	}
}

int run_cases(const struct test_case *cases, size_t count, int argc, char **argv)
{
	struct CMUnitTest tests[count];
	for (size_t i = 0; i < count; i++)
		tests[i] =
			(struct CMUnitTest){ cases[i].name, run_until_conclusive, .initial_state = (void *)&cases[i] };
	for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &crash_actions[i]);
	is_inconclusive = shared_memory(sizeof *is_inconclusive);
	program_retries_max = CASE_RETRIES_MAX + (int)count / CASES_PER_RETRY;
	choose_calls();
	cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
	return _cmocka_run_group_tests(test_path(), tests, count, NULL, NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}

void mark_inconclusive(void)
{
	*is_inconclusive = true;
}
