/* A read, or a poll of one socket, sleeps where the kernel cannot wake it, and must still end as it would on TCP. */
#include "preload/harness/suite.h"

#include <sched.h>
#include <sys/resource.h>

enum { ROUNDS = 20, SIZE = 10, DESCRIPTOR_LIMIT = 64 };
enum { BY_CLOSE, BY_SHUTDOWN, BY_RESET, BY_URGENT_BYTE };

static int polled;

/* Whoever ends a connection can then send a signal before any thread that it has woken runs. */
static void share_one_processor(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(assert_ok(sched_getcpu()), &one);
	assert_ok(sched_setaffinity(0, sizeof one, &one));
	assert_ok(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }));
}

static long poll_for_input(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN | POLLPRI | POLLRDHUP };
	return poll(&entry, 1, -1) == 1 ? entry.revents : -1;
}

static struct task *start_polling(struct pair pair)
{
	expect_working(pair);
	expect_on_ring(pair.server);
	return start_blocked(poll_for_input, pair.server);
}

/* Returns an event that the peer's poll must then have. */
static short cause_event(int fd, int how)
{
	if (how == BY_URGENT_BYTE) {
		assert_int_equal(send(fd, "!", 1, MSG_OOB), 1);
		return POLLPRI;
	}
	if (how == BY_RESET)
		set_zero_linger(fd);
	assert_ok(how == BY_SHUTDOWN ? shutdown(fd, SHUT_WR) : close(fd));
	return POLLRDHUP;
}

/* As when a child exits: its connection ends, and then SIGCHLD comes. */
static void signal_after_event(struct task *waiter, int fd, short event)
{
	/* A busy host may put off even the loopback's delivery. */
	struct pollfd entry = { .fd = fd, .events = event };
	while (raw_call(SYS_ppoll, (long)&entry, 1, (long)&(struct timespec){ 0 }, 0) != 1)
		sched_yield();
	pthread_kill(waiter->thread, SIGUSR1);
}

static void an_event_before_a_signal_is_reported(int how)
{
	share_one_processor();
	count_signals(SIGUSR1);
	for (int round = 0; round < ROUNDS; round++) {
		struct pair pair = open_pair();
		struct task *poller = start_polling(pair);
		short expected = cause_event(pair.client, how);
		signal_after_event(poller, pair.server, expected);
		assert_true(assert_ok(finish_woken(poller)) & expected);
		assert_ok(close(pair.server));
		if (how == BY_SHUTDOWN || how == BY_URGENT_BYTE)
			assert_ok(close(pair.client));
	}
}

static long read_a_byte(int fd)
{
	return read(fd, &(char){ 0 }, 1);
}

static void an_ending_before_a_signal_ends_a_read(int how)
{
	share_one_processor();
	count_signals(SIGUSR1);
	for (int round = 0; round < ROUNDS; round++) {
		struct pair pair = open_pair();
		expect_working(pair);
		expect_on_ring(pair.server);
		struct task *reader = start_blocked(read_a_byte, pair.server);
		signal_after_event(reader, pair.server, cause_event(pair.client, how));
		if (how == BY_RESET)
			assert_fails(finish_woken(reader), ECONNRESET);
		else
			assert_int_equal(finish_woken(reader), 0);
		assert_ok(close(pair.server));
		if (how == BY_SHUTDOWN)
			assert_ok(close(pair.client));
	}
}

static void close_polled(int number)
{
	(void)number;
	close(polled);
}

static void a_handler_that_closes_the_socket_still_interrupts(void)
{
	struct pair pair = open_pair();
	polled = pair.server;
	handle_signal(SIGUSR1, close_polled, SA_RESTART);
	struct task *poller = start_polling(pair);
	assert_int_equal(pthread_kill(poller->thread, SIGUSR1), 0);
	assert_fails(finish_woken(poller), EINTR);
}

static struct gate cue;
static atomic_int poller_id;

static long poll_for_hang_up_on_cue(int fd)
{
	struct pollfd entry = { .fd = fd };
	pass_gate(cue);
	poller_id = gettid();
	return poll(&entry, 1, -1) == 1 ? entry.revents & POLLHUP : -1;
}

/* A socket whose reset is hidden can be watched only through an epoll set, which takes a descriptor. */
static void the_last_write_wakes_a_poll_that_has_no_descriptor_to_spare(void)
{
	enum { WHILE_IT_FALLS_ASLEEP_MS = 50, SEVERAL_SHORT_SLEEPS_MS = 12 };
	struct peer sender = start_sender(new_listener(), SIZE);
	send_and_die(sender);
	expect_pattern(sender.fd, 0, SIZE);
	cue = new_gate();
	struct task *poller = start_blocked(poll_for_hang_up_on_cue, sender.fd);
	/* Round libc, or the preload would give its own descriptors back. Poll needs a limit of one for its entry. */
	assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&(struct rlimit){ 1, DESCRIPTOR_LIMIT }, 0));
	assert_fails(dup(sender.fd), EMFILE);
	assert_int_equal(poll(&(struct pollfd){ .fd = sender.fd }, 1, SEVERAL_SHORT_SLEEPS_MS), 0);
	open_gate(cue);
	eventually(poller_id);
	sleep_ms(WHILE_IT_FALLS_ASLEEP_MS);
	assert_false(task_done(poller));
	send_text(sender.fd, "last");
	assert_int_equal(finish_woken(poller), POLLHUP);
	exit_child(); /* the search for leaks needs descriptors */
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(an_event_before_a_signal_is_reported, BY_CLOSE),
		CASE_WITH(an_event_before_a_signal_is_reported, BY_SHUTDOWN),
		CASE_WITH(an_event_before_a_signal_is_reported, BY_RESET),
		CASE_WITH(an_event_before_a_signal_is_reported, BY_URGENT_BYTE),
		CASE_WITH(an_ending_before_a_signal_ends_a_read, BY_CLOSE),
		CASE_WITH(an_ending_before_a_signal_ends_a_read, BY_SHUTDOWN),
		CASE_WITH(an_ending_before_a_signal_ends_a_read, BY_RESET),
		CASE(a_handler_that_closes_the_socket_still_interrupts),
		CASE(the_last_write_wakes_a_poll_that_has_no_descriptor_to_spare),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
