/* Which handlers a deferral holds back, and until when. */
#include "base/deferral.h"

#include "base/handlers.h"
#include "base/sandbox.h"
#include "unit.h"

static volatile sig_atomic_t runs;

static void count_run(int signal)
{
	(void)signal;
	runs++;
}

static void prepare(int signal)
{
	const struct disposition wrapped = handler_wrap((struct disposition){ (uintptr_t)count_run, 0 });
	const struct sigaction action = { .sa_handler = (sighandler_t)wrapped.handler, .sa_flags = (int)wrapped.flags };
	assert_int_equal(sigaction(signal, &action, NULL), 0);
	sandbox_allows_essentials();
	deferral_note_thread();
	runs = 0;
}

UNIT_TEST(a_handler_runs_when_the_outermost_deferral_ends)
{
	struct deferral outer, inner;
	prepare(SIGUSR1);
	deferral_begin(&outer);
	deferral_begin(&inner);
	raise(SIGUSR1);
	deferral_end(&inner);
	const int early_runs = runs, was_blocked = sigismember(deferral_outer_mask(&outer), SIGUSR1);
	deferral_end(&outer);
	assert_int_equal(early_runs, 0);
	assert_int_equal(was_blocked, 0);
	assert_int_equal(runs, 1);
}

UNIT_TEST(the_handler_for_abort_runs_at_once)
{
	struct deferral deferral;
	prepare(SIGABRT);
	deferral_begin(&deferral);
	raise(SIGABRT);
	const int early_runs = runs;
	deferral_end(&deferral);
	signal(SIGABRT, SIG_DFL);
	assert_int_equal(early_runs, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_handler_runs_when_the_outermost_deferral_ends),
		cmocka_unit_test(the_handler_for_abort_runs_at_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
