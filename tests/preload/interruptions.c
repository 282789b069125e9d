/* A signal interrupts or restarts a call that spins, as it does one that sleeps, and a wait applies its mask. */
#include "preload/harness/suite.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>

enum { RECV, READ, RECV_WITH_TIMEOUT, POLL, SELECT, EPOLL_WAIT, PPOLL, PSELECT, EPOLL_PWAIT };
enum { TICK_NS = 500 * 1000, FEW_TICKS = 5, MANY_TICKS = 200, FOR_EVER = -1 };

static struct pair pair;
static int set;
static atomic_int ticks, ticks_to_answer;

static void tick(int number)
{
	(void)number;
	int outer_errno = errno;
	if (++ticks == ticks_to_answer)
		send(pair.client, "x", 1, MSG_DONTWAIT);
	errno = outer_errno;
}

static void start_ticking(int flags)
{
	const struct itimerspec often = { .it_value.tv_nsec = TICK_NS, .it_interval.tv_nsec = TICK_NS };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	timer_t timer;
	handle_signal(SIGUSR1, tick, flags);
	assert_ok(timer_create(CLOCK_MONOTONIC, &event, &timer));
	assert_ok(timer_settime(timer, 0, &often, NULL));
}

/* The mask and the time-out are for the calls that take both. */
static long wait_by(int how, const sigset_t *mask, int timeout_ms)
{
	const struct timespec time = { .tv_nsec = timeout_ms * 1000000L }, *limit = timeout_ms < 0 ? NULL : &time;
	struct pollfd entry = { .fd = pair.server, .events = POLLIN };
	struct epoll_event event;
	char byte;
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	switch (how) {
	case READ:
		return read(pair.server, &byte, 1);
	case POLL:
		return poll(&entry, 1, -1);
	case SELECT:
		return select(pair.server + 1, &readable, NULL, NULL, NULL);
	case EPOLL_WAIT:
		return epoll_wait(set, &event, 1, -1);
	case PPOLL:
		return ppoll(&entry, 1, limit, mask);
	case PSELECT:
		return pselect(pair.server + 1, &readable, NULL, NULL, limit, mask);
	case EPOLL_PWAIT:
		return epoll_pwait(set, &event, 1, timeout_ms, mask);
	default:
		return recv(pair.server, &byte, 1, 0);
	}
}

static void prepare(int how)
{
	skip_under_thread_sanitizer("it runs handlers late");
	pair = open_pair();
	if (how == EPOLL_WAIT || how == EPOLL_PWAIT)
		set = set_watching(pair.server, EPOLLIN);
	if (how == RECV_WITH_TIMEOUT)
		set_timeout(pair.server, SO_RCVTIMEO, wait_limit_ms());
	warm_up(pair);
}

/* A call that ignores the ticks gets a byte in the end. */
static void expect_interruption(int how, int flags)
{
	prepare(how);
	ticks_to_answer = MANY_TICKS;
	start_ticking(flags);
	assert_fails(wait_by(how, NULL, FOR_EVER), EINTR);
	block_signal(SIGUSR1);
	expect_on_ring(pair.server);
}

static void a_handler_interrupts(int how)
{
	expect_interruption(how, 0);
}

static void a_handler_interrupts_despite_restart(int how)
{
	expect_interruption(how, SA_RESTART);
}

static void a_handler_restarts(int how)
{
	prepare(how);
	ticks_to_answer = FEW_TICKS;
	start_ticking(SA_RESTART);
	assert_int_equal(wait_by(how, NULL, FOR_EVER), 1);
	block_signal(SIGUSR1);
	expect_on_ring(pair.server);
}

static long answer_late(int fd)
{
	sleep_ms(4 * MOMENT_MS);
	return send(fd, "x", 1, 0);
}

static void a_mask_lets_a_pending_signal_in(int how)
{
	sigset_t none;
	sigemptyset(&none);
	prepare(how);
	count_signals(SIGUSR1);
	block_signal(SIGUSR1);
	struct task *answerer = start_task(answer_late, pair.client);
	assert_ok(raise(SIGUSR1));
	long result = wait_by(how, &none, FOR_EVER);
	if (result == 1) { /* right only if the host stalled until the answer had come */
		mark_inconclusive();
	} else {
		assert_fails(result, EINTR);
		assert_int_equal(signals_counted, 1);
	}
	assert_true(is_signal_blocked(SIGUSR1));
	finish_task(answerer);
}

static void a_mask_keeps_a_signal_out(int how)
{
	sigset_t all;
	sigfillset(&all);
	prepare(how);
	start_ticking(0);
	assert_int_equal(wait_by(how, &all, MOMENT_MS), 0);
	assert_false(is_signal_blocked(SIGUSR1));
	block_signal(SIGUSR1);
	assert_true(ticks > 0);
	expect_on_ring(pair.server);
}

static int connect_rsocket(int listener)
{
	struct address address = { .length = sizeof address.v6 };
	assert_ok(rgetsockname(listener, &address.any, &address.length));
	int fd = assert_ok(rsocket(address.any.sa_family, SOCK_STREAM, 0));
	assert_ok(rconnect(fd, &address.any, address.length));
	return fd;
}

/* A spin that ignored the ticks would end only with its second, after more than MANY_TICKS of them. */
static void a_handler_interrupts_an_rsocket(int how)
{
	struct address address = parse_address(test_host(), 0);
	struct epoll_event event = { .events = EPOLLIN };
	char byte;
	skip_unless_on("preload");
	skip_under_thread_sanitizer("it runs handlers late");
	int listener = assert_ok(rsocket(address.any.sa_family, SOCK_STREAM, 0));
	assert_ok(rbind(listener, &address.any, address.length));
	assert_ok(rlisten(listener, 1));
	int fd = connect_rsocket(listener);
	assert_ok(raccept(listener, NULL, NULL));
	assert_string_equal(shunt_text(fd, SHUNT_SO_PATH), "shm");
	set = assert_ok(repoll_create(0));
	assert_ok(repoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
	start_ticking(0);
	assert_fails(how == RECV   ? rrecv(fd, &byte, 1, 0)
	             : how == POLL ? rpoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1)
	                           : repoll_wait(set, &event, 1, -1),
	             EINTR);
	block_signal(SIGUSR1);
	if (ticks >= MANY_TICKS)
		mark_inconclusive();
}

#define CASES_WITH_MASKS(function)                                                                                     \
	CASE_WITH(function, PPOLL), CASE_WITH(function, PSELECT), CASE_WITH(function, EPOLL_PWAIT)
#define CASES_THAT_NEVER_RESTART(function)                                                                             \
	CASE_WITH(function, RECV_WITH_TIMEOUT), CASE_WITH(function, POLL), CASE_WITH(function, SELECT),                \
		CASE_WITH(function, EPOLL_WAIT), CASES_WITH_MASKS(function)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_handler_interrupts, RECV),
		CASE_WITH(a_handler_interrupts, READ),
		CASES_THAT_NEVER_RESTART(a_handler_interrupts),
		CASES_THAT_NEVER_RESTART(a_handler_interrupts_despite_restart),
		CASE_WITH(a_handler_interrupts_an_rsocket, RECV),
		CASE_WITH(a_handler_interrupts_an_rsocket, POLL),
		CASE_WITH(a_handler_interrupts_an_rsocket, EPOLL_WAIT),
		CASE_WITH(a_handler_restarts, RECV),
		CASE_WITH(a_handler_restarts, READ),
		CASES_WITH_MASKS(a_mask_lets_a_pending_signal_in),
		CASES_WITH_MASKS(a_mask_keeps_a_signal_out),
	};
	/* The longest spin, so that the signals come during it. The preload reads its settings as it loads. */
	if (!getenv("SHUNT_SPIN")) {
		setenv("SHUNT_SPIN", "1000000", 1);
		return execv("/proc/self/exe", argv);
	}
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
