/* Every variant of a wait sees the ring, keeps its deadline and obeys its signal mask. */
#include "preload/harness/suite.h"

int __poll_chk(struct pollfd *entries, nfds_t count, int timeout_ms, size_t room);
int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *limit, const sigset_t *mask, size_t room);

/* clang-format off */
enum spelling {
	POLL, POLL_CHK, SELECT, EPOLL_WAIT, PPOLL, PPOLL_CHK, PSELECT, EPOLL_PWAIT, EPOLL_PWAIT2,
	/* These may return the connection to TCP. */
	SYSCALL_PPOLL, SYSCALL_EPOLL_PWAIT,
};
/* clang-format on */

enum { KERNEL_MASK_SIZE = 8 };

static enum spelling spelling;
static sigset_t mask;
static int set;

static long wait_for(int fd, int ms)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };
	struct timespec limit = { ms / 1000, ms % 1000 * 1000000L };
	struct epoll_event report;
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(fd, &readable);
	switch (spelling) {
	case POLL:
		return poll(&entry, 1, ms);
	case POLL_CHK:
		return __poll_chk(&entry, 1, ms, sizeof entry);
	case SELECT:
		return select(fd + 1, &readable, NULL, NULL, &(struct timeval){ limit.tv_sec, limit.tv_nsec / 1000 });
	case EPOLL_WAIT:
		return epoll_wait(set, &report, 1, ms);
	case PPOLL:
		return ppoll(&entry, 1, &limit, &mask);
	case PPOLL_CHK:
		return __ppoll_chk(&entry, 1, &limit, &mask, sizeof entry);
	case PSELECT:
		return pselect(fd + 1, &readable, NULL, NULL, &limit, &mask);
	case EPOLL_PWAIT:
		return epoll_pwait(set, &report, 1, ms, &mask);
	case EPOLL_PWAIT2:
		return epoll_pwait2(set, &report, 1, &limit, &mask);
	case SYSCALL_PPOLL:
		return syscall(SYS_ppoll, &entry, 1L, &limit, &mask, (size_t)KERNEL_MASK_SIZE);
	case SYSCALL_EPOLL_PWAIT:
		return syscall(SYS_epoll_pwait, set, &report, 1, ms, &mask, (size_t)KERNEL_MASK_SIZE);
	}
	return -1;
}

static long wait_long(int fd)
{
	return wait_for(fd, case_limit_ms());
}

static struct pair open_pair_for(int how)
{
	spelling = how;
	sigemptyset(&mask);
	struct pair pair = open_pair();
	if (how == EPOLL_WAIT || how == EPOLL_PWAIT || how == EPOLL_PWAIT2 || how == SYSCALL_EPOLL_PWAIT)
		set = set_watching(pair.server, EPOLLIN);
	return pair;
}

static void a_wait_follows_the_ring(int how)
{
	struct pair pair = open_pair_for(how);
	int64_t start = now_ms();
	assert_int_equal(wait_for(pair.server, MOMENT_MS), 0);
	expect_moment_passed(start);
	struct task *waiter = start_blocked(wait_long, pair.server);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(waiter), 1);
	assert_int_equal(wait_for(pair.server, 0), 1);
	expect_text(pair.server, "x");
	assert_int_equal(wait_for(pair.server, 0), 0);
	if (how < SYSCALL_PPOLL)
		expect_on_ring(pair.server);
}

static void a_mask_lets_a_pending_signal_in(int how)
{
	skip_under_thread_sanitizer("it holds back a signal that a call's mask lets in");
	struct pair pair = open_pair_for(how);
	count_signals(SIGUSR1);
	block_signal(SIGUSR1);
	assert_ok(raise(SIGUSR1));
	/* Readiness comes first, and leaves the signal pending. */
	send_by_ring(pair.client, "x");
	await_bytes(pair.server, 1);
	assert_int_equal(wait_long(pair.server), 1);
	assert_int_equal(signals_counted, 0);
	expect_text(pair.server, "x");
	assert_fails(wait_for(pair.server, wait_limit_ms()), EINTR);
	assert_int_equal(signals_counted, 1);
	assert_true(is_signal_blocked(SIGUSR1));
}

static void a_mask_keeps_a_signal_out(int how)
{
	struct pair pair = open_pair_for(how);
	count_signals(SIGUSR1);
	sigaddset(&mask, SIGUSR1);
	struct task *waiter = start_blocked(wait_long, pair.server);
	assert_int_equal(pthread_kill(waiter->thread, SIGUSR1), 0);
	await_blocked(waiter);
	assert_int_equal(signals_counted, 0);
	send_by_ring(pair.client, "x");
	assert_int_equal(finish_woken(waiter), 1);
	assert_int_equal(signals_counted, 1);
}

static void a_bad_time_limit_is_refused(void)
{
	struct pair pair = open_pair();
	struct timespec bad = { .tv_nsec = 1000000000 };
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	send_by_ring(pair.client, "x");
	assert_fails(ppoll(&(struct pollfd){ .fd = pair.server, .events = POLLIN }, 1, &bad, NULL), EINVAL);
	assert_fails(pselect(pair.server + 1, &readable, NULL, NULL, &bad, NULL), EINVAL);
	assert_fails(epoll_pwait2(set_watching(pair.server, EPOLLIN), &(struct epoll_event){ 0 }, 1, &bad, NULL),
	             EINVAL);
}

static void select_gives_the_time_left(void)
{
	struct pair pair = open_pair();
	struct timeval limit = { .tv_usec = 1000 };
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	assert_int_equal(select(pair.server + 1, &readable, NULL, NULL, &limit), 0);
	assert_false(limit.tv_sec || limit.tv_usec || FD_ISSET(pair.server, &readable));
	send_by_ring(pair.client, "x");
}

/* A loop that takes no notice of EINTR would act on the last call's events again. */
static void an_interrupted_poll_clears_the_events(void)
{
	sigset_t none;
	struct pair pair = open_pair();
	struct pollfd entry = { .fd = pair.server, .events = POLLIN, .revents = POLLIN };
	sigemptyset(&none);
	count_signals(SIGUSR1);
	block_signal(SIGUSR1);
	assert_ok(raise(SIGUSR1));
	assert_fails(ppoll(&entry, 1, NULL, &none), EINTR);
	assert_int_equal(entry.revents, 0);
	send_by_ring(pair.client, "x");
}

static void two_threads_wait_on_one_socket(int kind)
{
	struct pair pair = open_pair();
	for (int round = 0; round < scaled(5, 200); round++) {
		warm_up(pair);
		struct task *first = start_input_wait(kind, pair.server), *second = start_input_wait(kind, pair.server);
		send_text(pair.client, "x");
		if (round == 0)
			expect_on_ring(pair.client);
		assert_int_equal(finish_woken(first), 1);
		assert_int_equal(finish_woken(second), 1);
		expect_text(pair.server, "x");
	}
}

/* The wait began on TCP, and other threads' calls then move the connection. */
static void a_wait_outlasts_the_switch(int kind)
{
	struct pair pair = open_cold_pair();
	struct task *waiter = start_input_wait(kind, pair.server);
	for (int round = 0; round < 50; round++) {
		send_text(pair.server, "x");
		expect_text(pair.client, "x");
	}
	assert_false(task_done(waiter));
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(waiter), 1);
	expect_text(pair.server, "x");
	warm_up(pair);
}

static void a_wait_outlasts_the_return_to_tcp(int kind)
{
	struct pair pair = open_pair();
	struct task *waiter = start_input_wait(kind, pair.server);
	send_by_ring(pair.server, "x");
	assert_ok(shutdown(pair.server, SHUT_WR));
	expect_text(pair.client, "x");
	expect_end(pair.client);
	await_blocked(waiter);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(waiter), 1);
}

#define WITH_EACH_MASK(function)                                                                                       \
	CASE_WITH(function, PPOLL), CASE_WITH(function, PPOLL_CHK), CASE_WITH(function, PSELECT),                      \
		CASE_WITH(function, EPOLL_PWAIT), CASE_WITH(function, EPOLL_PWAIT2)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_wait_follows_the_ring, POLL),
		CASE_WITH(a_wait_follows_the_ring, POLL_CHK),
		CASE_WITH(a_wait_follows_the_ring, SELECT),
		CASE_WITH(a_wait_follows_the_ring, EPOLL_WAIT),
		CASE_WITH(a_wait_follows_the_ring, SYSCALL_PPOLL),
		CASE_WITH(a_wait_follows_the_ring, SYSCALL_EPOLL_PWAIT),
		WITH_EACH_MASK(a_wait_follows_the_ring),
		WITH_EACH_MASK(a_mask_lets_a_pending_signal_in),
		WITH_EACH_MASK(a_mask_keeps_a_signal_out),
		CASE(a_bad_time_limit_is_refused),
		CASE(an_interrupted_poll_clears_the_events),
		CASE(select_gives_the_time_left),
		CASES_IN_MULTIPLEXERS(two_threads_wait_on_one_socket),
		CASES_IN_SLEEPS(a_wait_outlasts_the_switch),
		CASES_IN_SLEEPS(a_wait_outlasts_the_return_to_tcp),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
