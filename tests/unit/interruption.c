/* The wrappers count each handler, leave no gap before a system call, and know when their thread is inside one. */
#include "base/interruption.h"

#include <sys/ioctl.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/handler_frames.h"
#include "base/handlers.h"
#include "unit.h"

static void handle(int signal, void (*handler)(int), unsigned flags)
{
	struct disposition wrapped = handler_wrap((struct disposition){ (uintptr_t)handler, flags });
	struct sigaction action = { .sa_handler = (sighandler_t)wrapped.handler, .sa_flags = (int)wrapped.flags };
	assert_int_equal(sigaction(signal, &action, NULL), 0);
}

static void ignore(int signal)
{
	(void)signal;
}

static bool is_in_handler(void)
{
	sigset_t mask;
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	return thread_may_be_in_handler(&mask);
}

UNIT_TEST(only_a_handler_without_restart_ends_a_call_that_restarts)
{
	struct interruption since = interruption_begin();
	handle(SIGUSR1, ignore, SA_RESTART);
	handle(SIGUSR2, ignore, 0);
	assert_int_equal(sys_wait_since(since, false, SYS_getpid), getpid());
	raise(SIGUSR1);
	assert_int_equal(thread_handlers.last_signal, SIGUSR1);
	assert_int_equal(sys_wait_since(since, false, SYS_getpid), -EINTR);
	assert_int_equal(sys_wait_since(since, true, SYS_getpid), getpid());
	raise(SIGUSR2);
	assert_int_equal(sys_wait_since(since, true, SYS_getpid), -EINTR);
}

static int pipe_ends[2];

static void feed_pipe(int signal)
{
	(void)signal;
	sys(SYS_write, pipe_ends[1], "x", 1);
}

/* The kernel would restart the read either way. The timer repeats in case the first signal comes before the call. */
UNIT_TEST(a_sleeping_call_restarts_only_if_asked_to)
{
	const struct itimerval soon = { .it_value.tv_usec = 2000, .it_interval.tv_usec = 2000 }, never = { 0 };
	char byte;
	assert_int_equal(pipe(pipe_ends), 0);
	handle(SIGALRM, ignore, SA_RESTART);
	setitimer(ITIMER_REAL, &soon, NULL);
	assert_int_equal(sys_wait_since(interruption_begin(), false, SYS_read, pipe_ends[0], &byte, 1), -EINTR);
	handle(SIGALRM, feed_pipe, SA_RESTART);
	assert_int_equal(sys_wait_since(interruption_begin(), true, SYS_read, pipe_ends[0], &byte, 1), 1);
	setitimer(ITIMER_REAL, &never, NULL);
}

#if defined(__x86_64__)
enum { TRAP_FLAG = 0x100 };
static volatile int steps_left, written_at_signal;

/* SIGUSR1 is blocked here, so it arrives just where the step ended. */
static void take_step(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	if (steps_left-- > 0)
		return;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	sys(SYS_ioctl, pipe_ends[0], FIONREAD, &written_at_signal);
	raise(SIGUSR1);
}

static void begin_stepping(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

UNIT_TEST(a_signal_at_any_instruction_before_the_call_prevents_it)
{
	struct sigaction stepping = { .sa_sigaction = take_step, .sa_flags = SA_SIGINFO };
	struct sigaction beginning = { .sa_sigaction = begin_stepping, .sa_flags = SA_SIGINFO };
	sigaddset(&stepping.sa_mask, SIGUSR1);
	assert_int_equal(sigaction(SIGTRAP, &stepping, NULL) | sigaction(SIGUSR2, &beginning, NULL), 0);
	handle(SIGUSR1, ignore, 0);
	assert_int_equal(pipe(pipe_ends), 0);
	int steps = 0;
	for (; !written_at_signal; steps++) {
		struct interruption since = interruption_begin();
		steps_left = steps;
		sys(SYS_tgkill, process_id(), thread_id(), SIGUSR2);
		int result = sys_wait_since(since, false, SYS_write, pipe_ends[1], "x", 1);
		while (steps_left >= 0)
			;
		assert_int_equal(result, written_at_signal ? 1 : -EINTR);
	}
	assert_true(steps > 10);
}
#endif

static void record_clean_up(void *flag)
{
	*(bool *)flag = true;
}

static void *wait_for_ever(void *flag)
{
	pthread_cleanup_push(record_clean_up, flag);
	sys_wait_since(interruption_begin(), true, SYS_ppoll, NULL, 0, NULL);
	pthread_cleanup_pop(false);
	return NULL;
}

UNIT_TEST(cancellation_unwinds_through_the_call)
{
	bool has_cleaned_up = false;
	pthread_t thread;
	void *result;
	assert_int_equal(pthread_create(&thread, NULL, wait_for_ever, &has_cleaned_up), 0);
	usleep(10000); /* so that it is most likely asleep */
	assert_int_equal(pthread_cancel(thread) | pthread_join(thread, &result), 0);
	assert_true(result == PTHREAD_CANCELED && has_cleaned_up);
}

static sigjmp_buf outside, in_outer;
static ucontext_t resumed;
static volatile bool was_inside;

static void jump_to(sigjmp_buf target)
{
	handler_frames_leave_for(target);
	siglongjmp(target, 1);
}

static void record_inside(int signal)
{
	(void)signal;
	was_inside = is_in_handler();
}

static void jump_outside(int signal)
{
	(void)signal;
	jump_to(outside);
}

static void jump_to_outer(int signal)
{
	(void)signal;
	jump_to(in_outer);
}

static void take_inner_signal(int signal)
{
	if (!sigsetjmp(in_outer, 1))
		raise(SIGUSR2);
	record_inside(signal);
}

static void resume(int signal)
{
	(void)signal;
	setcontext(&resumed);
}

/* From below where a handler's frame was, which this leaves untouched. */
static OUT_OF_LINE UNINSTRUMENTED bool is_in_handler_deep_down(void)
{
	volatile char untouched[64 * 1024];
	untouched[0] = 0;
	return is_in_handler() + untouched[0];
}

static void expect_exact(unsigned flags)
{
	handle(SIGUSR1, record_inside, flags);
	was_inside = false;
	raise(SIGUSR1);
	assert_true(was_inside);
	assert_false(is_in_handler_deep_down());

	handle(SIGUSR1, jump_outside, flags);
	if (!sigsetjmp(outside, 1))
		raise(SIGUSR1);
	assert_false(is_in_handler_deep_down());

	handle(SIGUSR1, take_inner_signal, flags & ~(unsigned)SA_ONSTACK);
	handle(SIGUSR2, jump_to_outer, flags);
	was_inside = false;
	raise(SIGUSR1);
	assert_true(was_inside);
	assert_false(is_in_handler_deep_down());
}

UNIT_TEST(a_thread_is_in_a_handler_until_it_returns_or_jumps_out)
{
	static char stack[256 * 1024];
	stack_t before;
	expect_exact(0);
	expect_exact(SA_NODEFER);
	assert_int_equal(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, &before), 0);
	expect_exact(SA_ONSTACK);
	assert_int_equal(sigaltstack(&before, NULL), 0);
}

UNIT_TEST(a_handler_that_leaves_unannounced_is_forgotten)
{
	static volatile bool has_raised;
	handle(SIGUSR1, resume, 0);
	getcontext(&resumed);
	if (!has_raised) {
		has_raised = true;
		raise(SIGUSR1);
	}
	assert_false(is_in_handler());
	assert_false(is_in_handler_deep_down());
}

UNIT_TEST(a_blocked_signal_raises_doubt_only_if_its_handler_is_unwrapped)
{
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR1);
	handle(SIGUSR1, ignore, 0);
	assert_false(thread_may_be_in_handler(&mask));
	signal(SIGUSR1, ignore);
	assert_true(thread_may_be_in_handler(&mask));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_handler_without_restart_ends_a_call_that_restarts),
		cmocka_unit_test(a_sleeping_call_restarts_only_if_asked_to),
#if defined(__x86_64__)
		cmocka_unit_test(a_signal_at_any_instruction_before_the_call_prevents_it),
#endif
		cmocka_unit_test(cancellation_unwinds_through_the_call),
		cmocka_unit_test(a_thread_is_in_a_handler_until_it_returns_or_jumps_out),
		cmocka_unit_test(a_handler_that_leaves_unannounced_is_forgotten),
		cmocka_unit_test(a_blocked_signal_raises_doubt_only_if_its_handler_is_unwrapped),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
