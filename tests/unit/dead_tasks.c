/* A process that has exited is dead before it is reaped, since its parent may be the process that waits for its
 * lock. */
#include "base/process.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

static void expect_dead_once_killed(void)
{
	siginfo_t info;
	pid_t child = fork();
	if (child == 0)
		_exit(raise(SIGSTOP));
	assert_int_equal(waitid(P_PID, (id_t)child, &info, WSTOPPED | WNOWAIT), 0);
	bool seemed_dead = task_is_dead((uint32_t)child);
	assert_int_equal(kill(child, SIGKILL), 0);
	assert_false(seemed_dead);
	assert_int_equal(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT), 0);
	assert_true(task_is_dead((uint32_t)child));
	assert_int_equal(waitpid(child, NULL, WNOHANG), child);
	assert_true(task_is_dead((uint32_t)child));
}

UNIT_TEST(an_unreaped_child_is_dead)
{
	expect_dead_once_killed();
}

UNIT_TEST(it_takes_no_descriptor_to_tell)
{
	struct rlimit before;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, before.rlim_max }), 0);
	expect_dead_once_killed();
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(an_unreaped_child_is_dead),
		                            cmocka_unit_test(it_takes_no_descriptor_to_tell) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
