/* The preload wraps every signal handler, and no query or call shows it. */
#include "preload/harness/suite.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/wait.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

sighandler_t bsd_signal(int number, sighandler_t handler);

enum { PROGRAMS_FLAGS = SA_SIGINFO | SA_RESTART | SA_NODEFER | SA_ONSTACK | (int)SA_RESETHAND };
enum { SIGNAL, BSD_SIGNAL, SYSV_SIGNAL, SIGSET, SIGINTERRUPT };

struct kernel_action {
	void *handler;
	unsigned long flags;
	void *restorer;
	uint64_t mask;
};

static atomic_int first_runs, second_runs, value_seen;

static void first(int number)
{
	first_runs += number == SIGUSR1;
}

static void second(int number, siginfo_t *info, void *context)
{
	second_runs += number == SIGUSR1 && context;
	value_seen = info->si_value.sival_int;
}

static void skip_if_actions_are_not_the_kernels(void)
{
	skip_under_thread_sanitizer("it answers queries from a table of its own");
}

static struct sigaction present_action(void)
{
	struct sigaction action;
	assert_ok(sigaction(SIGUSR1, NULL, &action));
	return action;
}

static void expect_action(void *handler, int flags)
{
	struct sigaction action = present_action();
	assert_ptr_equal(action.sa_handler, handler);
	assert_int_equal(action.sa_flags & PROGRAMS_FLAGS, flags);
}

static void expect_wrapped(void *handler)
{
	struct kernel_action action;
	assert_ok(raw_call(SYS_rt_sigaction, SIGUSR1, 0, (long)&action, sizeof action.mask));
	assert_int_equal(action.handler != handler, on_preload());
}

static void a_query_gives_what_was_installed(int flags)
{
	skip_if_actions_are_not_the_kernels();
	struct sigaction action = { .sa_handler = first, .sa_flags = flags };
	sigaddset(&action.sa_mask, SIGHUP);
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	expect_wrapped(first);
	expect_action(first, flags);
	action = present_action();
	assert_true(sigismember(&action.sa_mask, SIGHUP) && !sigismember(&action.sa_mask, SIGINT));
	assert_ok(raise(SIGUSR1));
	assert_int_equal(first_runs, 1);
	expect_action(flags & SA_RESETHAND ? SIG_DFL : first, flags);
}

static void each_older_call_has_its_own_flags(int how)
{
	skip_if_actions_are_not_the_kernels();
	sighandler_t (*const calls[])(int, sighandler_t) = { signal, bsd_signal, sysv_signal, sigset, signal };
	const int flags[] = { SA_RESTART, SA_RESTART, (int)(SA_RESETHAND | SA_NODEFER), 0, 0 };
	if (how == SIGINTERRUPT)
		assert_ok(siginterrupt(SIGUSR1, 1));
	assert_ptr_equal(calls[how](SIGUSR1, first), SIG_DFL);
	expect_wrapped(first);
	expect_action(first, flags[how]);
	struct sigaction action = present_action();
	assert_int_equal(sigismember(&action.sa_mask, SIGUSR1), how != SYSV_SIGNAL && how != SIGSET);
	assert_ok(siginterrupt(SIGUSR1, 0));
	expect_action(first, flags[how] | SA_RESTART);
	assert_ptr_equal(calls[how](SIGUSR1, SIG_IGN), first);
	const int refused[] = { 0, -1, SIGKILL, SIGRTMIN - 1, NSIG };
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		assert_fails(calls[how](refused[i], first), EINVAL);
}

static void sigset_holds_and_releases(void)
{
	assert_ptr_equal(sigset(SIGUSR1, first), SIG_DFL);
	assert_ptr_equal(sigset(SIGUSR1, SIG_HOLD), first);
	assert_ok(raise(SIGUSR1));
	assert_int_equal(first_runs, 0);
	assert_ptr_equal(sigset(SIGUSR1, first), SIG_HOLD);
	assert_int_equal(first_runs, 1);
}

static void syscall_sees_and_sets_the_same(void)
{
	skip_if_actions_are_not_the_kernels();
	struct kernel_action action, old;
	handle_signal(SIGUSR1, first, 0);
	assert_ok(syscall(SYS_rt_sigaction, SIGUSR1, NULL, &action, sizeof action.mask));
	assert_true(action.handler == first && !(action.flags & SA_SIGINFO));
	action.handler = second;
	action.flags |= SA_SIGINFO;
	assert_ok(syscall(SYS_rt_sigaction, SIGUSR1, &action, &old, sizeof action.mask));
	assert_ptr_equal(old.handler, first);
	expect_wrapped(second);
	expect_action(second, SA_SIGINFO);
	assert_ok(sigqueue(getpid(), SIGUSR1, (union sigval){ .sival_int = 7 }));
	assert_int_equal(value_seen, 7);
	void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_fails(syscall(SYS_rt_sigaction, SIGUSR1, unreadable, NULL, sizeof action.mask), EFAULT);
	assert_fails(syscall(SYS_rt_sigaction, SIGUSR1, &action, NULL, 1), EINVAL);
	assert_fails(syscall(SYS_rt_sigaction, NSIG, &action, NULL, sizeof action.mask), EINVAL);
}

static struct sigaction chained;

static void pass_on(int number, siginfo_t *info, void *context)
{
	if (chained.sa_flags & SA_SIGINFO)
		chained.sa_sigaction(number, info, context);
	else
		chained.sa_handler(number);
}

static void a_handler_can_call_the_one_it_replaced(void)
{
	handle_signal(SIGUSR1, first, 0);
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = pass_on, .sa_flags = SA_SIGINFO }, &chained));
	assert_ok(raise(SIGUSR1));
	assert_ok(sigaction(SIGUSR1, &chained, NULL));
	assert_ok(raise(SIGUSR1));
	assert_int_equal(first_runs, 2);
}

static void a_childs_change_is_its_own(int by_vfork)
{
	handle_signal(SIGUSR1, first, SA_RESTART);
	// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	pid_t child = by_vfork ? vfork() : fork_child();
	if (child == 0) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Vfork): as programs do before exec
		_exit(sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = second, .sa_flags = SA_SIGINFO }, NULL));
	}
	expect_success(child);
	expect_action(first, SA_RESTART);
	assert_ok(raise(SIGUSR1));
	assert_true(first_runs == 1 && second_runs == 0);
}

static long exchange_handlers(int wants_info)
{
	struct sigaction action = { .sa_handler = first, .sa_flags = SA_RESTART }, old;
	if (wants_info)
		action = (struct sigaction){ .sa_sigaction = second, .sa_flags = SA_SIGINFO };
	for (int i = 0; i < scaled(5000, 500000); i++) {
		assert_ok(sigaction(SIGUSR1, &action, &old));
		assert_true(old.sa_handler == first || old.sa_sigaction == second);
		assert_int_equal(old.sa_flags & PROGRAMS_FLAGS, old.sa_handler == first ? SA_RESTART : SA_SIGINFO);
		assert_ok(raise(SIGUSR1));
	}
	return 0;
}

static void threads_that_race_never_mix_handlers_and_flags(void)
{
	skip_if_actions_are_not_the_kernels();
	handle_signal(SIGUSR1, first, SA_RESTART);
	struct task *other = start_task(exchange_handlers, true);
	exchange_handlers(false);
	finish_task(other);
	assert_int_equal(first_runs + second_runs, 2 * scaled(5000, 500000));
}

static void any_number_of_handlers_can_be_installed(void)
{
	static char never_run[1000];
	for (size_t i = 0; i < sizeof never_run; i++) {
		handle_signal(SIGUSR1, (sighandler_t)(never_run + i), 0);
		expect_action(never_run + i, 0);
	}
	handle_signal(SIGUSR1, first, 0);
	assert_ok(raise(SIGUSR1));
	assert_int_equal(first_runs, 1);
}

static sigjmp_buf outside;

static void jump_out(int number)
{
	siglongjmp(outside, number);
}

/* Below where the handler's frame was, which this leaves untouched. */
static __attribute__((noinline)) void move_deep_down(void)
{
	volatile char untouched[64 * KIB];
	untouched[0] = 0;
	struct pair pair = open_pair();
	send_by_ring(pair.client, "moved");
	assert_int_equal(untouched[0], 0);
}

/* The mask is not restored, so the thread looks as it did in the handler. */
static void a_connection_moves_after_a_jump_out_of_a_handler(void)
{
	skip_if_actions_are_not_the_kernels();
	handle_signal(SIGUSR1, jump_out, 0);
	if (!sigsetjmp(outside, 0))
		raise(SIGUSR1);
	assert_true(is_signal_blocked(SIGUSR1));
	move_deep_down();
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_query_gives_what_was_installed, 0),
		CASE_WITH(a_query_gives_what_was_installed, SA_RESTART | SA_NODEFER | SA_ONSTACK),
		CASE_WITH(a_query_gives_what_was_installed, SA_SIGINFO),
		CASE_WITH(a_query_gives_what_was_installed, (int)SA_RESETHAND),
		CASE_WITH(a_query_gives_what_was_installed, (int)SA_RESETHAND | SA_SIGINFO),
		CASE_WITH(each_older_call_has_its_own_flags, SIGNAL),
		CASE_WITH(each_older_call_has_its_own_flags, BSD_SIGNAL),
		CASE_WITH(each_older_call_has_its_own_flags, SYSV_SIGNAL),
		CASE_WITH(each_older_call_has_its_own_flags, SIGSET),
		CASE_WITH(each_older_call_has_its_own_flags, SIGINTERRUPT),
		CASE(sigset_holds_and_releases),
		CASE(syscall_sees_and_sets_the_same),
		CASE(a_handler_can_call_the_one_it_replaced),
		CASE_WITH(a_childs_change_is_its_own, false),
		CASE_WITH(a_childs_change_is_its_own, true),
		CASE(threads_that_race_never_mix_handlers_and_flags),
		CASE(any_number_of_handlers_can_be_installed),
		CASE(a_connection_moves_after_a_jump_out_of_a_handler),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
