/* In a program with threads, a signal reaches the thread that Linux would choose, whole, whatever calls are under way.
 */
#include "preload/harness/suite.h"
#include "support/raw.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

enum { ONE_SHOT = (int)SA_RESETHAND, BURST = 8 };

static pthread_t main_thread;
static int queried;
static char other_stack[256 * KIB];
static atomic_int runs, runs_elsewhere, wrong_runs, runs_seen = -1;

static int rounds(void)
{
	return scaled(300, 20000);
}

/* Under the preload this takes locks, which a handler must not find held. */
static void query(void)
{
	struct tcp_info info;
	assert_ok(getsockopt(queried, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
}

static void check_run(int number, siginfo_t *info, void *context)
{
	const sigset_t *outer_mask = &((ucontext_t *)context)->uc_sigmask;
	query();
	runs_elsewhere += !pthread_equal(pthread_self(), main_thread);
	wrong_runs += info->si_value.sival_int != runs || info->si_pid != getpid() || !is_signal_blocked(number) ||
	              is_signal_blocked(SIGTERM) || sigismember(outer_mask, number) ||
	              (size_t)((char *)__builtin_frame_address(0) - other_stack) >= sizeof other_stack;
	runs++;
}

static void install(int number, int flags)
{
	const struct sigaction action = { .sa_sigaction = check_run, .sa_flags = SA_SIGINFO | SA_ONSTACK | flags };
	assert_ok(sigaction(number, &action, NULL));
}

static void prepare(void)
{
	skip_under_thread_sanitizer("it calls handlers itself");
	main_thread = pthread_self();
	queried = open_pair().client;
	assert_ok(sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof other_stack }, NULL));
}

static void pause_briefly(void)
{
	usleep(50);
}

/* The main thread says what it has seen only outside its handlers, in which it would be passed over. */
static void await_runs(int count, void (*meanwhile)(void))
{
	while (runs_seen < count)
		meanwhile();
}

static void receive_runs(struct task *sender, int count, void (*meanwhile)(void))
{
	for (runs_seen = runs; runs_seen < count; runs_seen = runs)
		meanwhile();
	finish_task(sender);
	expect_on_ring(queried);
	assert_int_equal(runs, count);
	assert_int_equal(runs_elsewhere, 0);
	assert_int_equal(wrong_runs, 0);
	assert_false(is_signal_blocked(SIGUSR1) || is_signal_blocked(SIGUSR2) || is_signal_blocked(SIGTERM));
}

static void (*senders_work)(void);

static long signal_the_process(int flags)
{
	await_runs(0, pause_briefly); /* the main thread blocks signals until pthread_create returns */
	for (int round = 0; round < rounds(); round++) {
		install(SIGUSR1, flags);
		assert_ok(sigqueue(getpid(), SIGUSR1, (union sigval){ round }));
		await_runs(round + 1, senders_work);
	}
	return 0;
}

static void query_and_yield(void)
{
	query();
	sched_yield();
}

static void a_busy_thread_leaves_the_signal_to_the_sleeping_main_thread(void)
{
	prepare();
	senders_work = query_and_yield;
	receive_runs(start_task(signal_the_process, 0), rounds(), pause_briefly);
}

static void a_busy_main_thread_gets_the_signal(int flags)
{
	prepare();
	senders_work = pause_briefly;
	receive_runs(start_task(signal_the_process, flags), rounds(), query);
}

static void count_run(int number)
{
	wrong_runs += !is_signal_blocked(number) || is_signal_blocked(SIGTERM);
	runs++;
}

static long send_pairs(int unused)
{
	for (int round = 0; round < rounds(); round++) {
		assert_int_equal(pthread_kill(main_thread, SIGUSR1), 0);
		assert_int_equal(pthread_kill(main_thread, SIGUSR2), 0);
		await_runs(2 * (round + 1), pause_briefly);
	}
	return unused;
}

static void signals_that_come_together_each_run_once(void)
{
	prepare();
	handle_signal(SIGUSR1, count_run, SA_RESTART);
	handle_signal(SIGUSR2, count_run, SA_RESTART);
	receive_runs(start_task(send_pairs, 0), 2 * rounds(), query);
}

static long send_bursts(int number)
{
	for (int sent = 0; sent < BURST * rounds();) {
		assert_int_equal(pthread_sigqueue(main_thread, number, (union sigval){ sent }), 0);
		if (++sent % BURST == 0)
			await_runs(sent, pause_briefly);
	}
	return 0;
}

static void real_time_signals_keep_their_order(void)
{
	prepare();
	install(SIGRTMIN, 0);
	receive_runs(start_task(send_bursts, SIGRTMIN), BURST * rounds(), query);
}

static void ignore_run(int number)
{
	(void)number;
}

static long stop_and_continue(int unused)
{
	for (int round = 0; round < 10 * rounds(); round++) {
		assert_int_equal(pthread_kill(main_thread, SIGTSTP), 0);
		for (volatile int spin = 0; spin < round % 100 * 1000; spin++)
			;
		assert_int_equal(pthread_kill(main_thread, SIGCONT), 0);
		await_runs(round + 1, pause_briefly);
	}
	return unused;
}

/* Sending a stop signal discards a pending SIGCONT. */
static void a_stop_signal_does_not_discard_a_later_sigcont(void)
{
	prepare();
	handle_signal(SIGTSTP, ignore_run, SA_RESTART);
	handle_signal(SIGCONT, count_run, SA_RESTART);
	receive_runs(start_task(stop_and_continue, 0), 10 * rounds(), query);
}

static timer_t timer;

static long set_timers(int unused)
{
	block_signal(SIGRTMIN);
	for (int round = 0; round < rounds(); round++) {
		assert_ok(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 20000 }, NULL));
		await_runs(round + 1, pause_briefly);
	}
	return unused;
}

/* A timer has its place in the queue from the start. */
static void a_timers_signal_comes_when_no_more_can_be_queued(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
	prepare();
	handle_signal(SIGRTMIN, count_run, SA_RESTART);
	assert_ok(timer_create(CLOCK_MONOTONIC, &event, &timer));
	assert_ok(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, 0 }));
	receive_runs(start_task(set_timers, 0), rounds(), query);
}

static void query_and_count(int number)
{
	query();
	count_run(number);
}

static long signal_the_main_thread(int number)
{
	for (int round = 0; round < 10 * rounds(); round++) {
		assert_int_equal(pthread_kill(main_thread, number), 0);
		await_runs(round + 1, pause_briefly);
	}
	return 0;
}

static void a_handler_that_was_installed_without_libc_may_use_a_socket(void)
{
	struct {
		void (*handler)(int number);
		uint64_t flags, restorer, mask;
	} action;
	prepare();
	handle_signal(SIGUSR1, count_run, SA_RESTART); /* for libc's restorer */
	assert_ok(raw_call(SYS_rt_sigaction, SIGUSR1, 0, (long)&action, sizeof action.mask));
	action.handler = query_and_count;
	assert_ok(raw_call(SYS_rt_sigaction, SIGUSR1, (long)&action, 0, sizeof action.mask));
	receive_runs(start_task(signal_the_main_thread, SIGUSR1), 10 * rounds(), query);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_busy_thread_leaves_the_signal_to_the_sleeping_main_thread),
		CASE_WITH(a_busy_main_thread_gets_the_signal, SA_RESTART),
		CASE_WITH(a_busy_main_thread_gets_the_signal, ONE_SHOT),
		CASE(signals_that_come_together_each_run_once),
		CASE(real_time_signals_keep_their_order),
		CASE(a_stop_signal_does_not_discard_a_later_sigcont),
		CASE(a_timers_signal_comes_when_no_more_can_be_queued),
		CASE(a_handler_that_was_installed_without_libc_may_use_a_socket),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
