/* Signals, time-outs and cancellation end a call, and leave the connection usable. */
#include "support/suite.h"

#include <signal.h>
#include <unistd.h>

enum { NO_RESTART = 0 };

static atomic_int handled;

static void count_signal(int number)
{
	(void)number;
	handled++;
}

static void catch_signal(int flags)
{
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal, .sa_flags = flags }, NULL));
}

/* A signal that lands before the call sleeps counts as one that came before the call, so it may take several. */
static long interrupt(struct task *task)
{
	eventually((pthread_kill(task->thread, SIGUSR1), task_done(task)));
	return finish_task(task);
}

static void expect_restarts(struct task *task)
{
	for (int signals = 0; signals < 3; signals++) {
		assert_int_equal(pthread_kill(task->thread, SIGUSR1), 0);
		await_blocked(task);
	}
}

static void a_signal_interrupts_a_wait(int kind)
{
	struct pair pair = open_pair();
	/* poll and its kin are never restarted, whatever the handler asks. */
	catch_signal(kind == IN_RECV ? NO_RESTART : SA_RESTART);
	assert_fails(interrupt(start_input_wait(kind, pair.server)), EINTR);
	expect_working(pair);
}

static void a_signal_interrupts_accept(void)
{
	int listener = new_listener();
	catch_signal(NO_RESTART);
	assert_fails(interrupt(start_blocked(accept_one, listener)), EINTR);
	expect_working(join(new_socket(), listener));
}

static void sa_restart_resumes_recv(void)
{
	struct pair pair = open_pair();
	catch_signal(SA_RESTART);
	struct task *reader = start_blocked(receive_byte, pair.server);
	expect_restarts(reader);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(reader), 1);
	assert_true(handled > 0);
}

static void sa_restart_resumes_accept(void)
{
	int listener = new_listener();
	catch_signal(SA_RESTART);
	struct task *acceptor = start_blocked(accept_one, listener);
	expect_restarts(acceptor);
	int client = connect_to(local_address(listener));
	expect_working((struct pair){ client, assert_ok(finish_woken(acceptor)) });
}

static void a_time_out_prevents_restart(void)
{
	struct pair pair = open_pair();
	catch_signal(SA_RESTART);
	set_timeout(pair.server, SO_RCVTIMEO, case_limit_ms());
	assert_fails(interrupt(start_blocked(receive_byte, pair.server)), EINTR);
}

static long receive_ten(int fd)
{
	char bytes[10];
	return net.recv(fd, bytes, sizeof bytes, MSG_WAITALL);
}

static void an_interrupted_recv_gives_its_partial_count(int flags)
{
	struct pair pair = open_pair();
	catch_signal(flags);
	send_text(pair.client, "abc");
	await_bytes(pair.server, 3);
	assert_int_equal(interrupt(start_blocked(receive_ten, pair.server)), 3);
	expect_working(pair);
}

/* Exactly what the sender was told had gone must arrive. */
static void expect_only(struct pair pair, long sent)
{
	assert_in_range(sent, 1, BEYOND_BUFFERS - 1);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

static void an_interrupted_send_gives_its_partial_count(int flags)
{
	struct pair pair = open_tight_pair();
	catch_signal(flags);
	struct task *sender = start_blocked(send_beyond_buffers, pair.client);
	await_events(pair.server, POLLIN);
	expect_only(pair, interrupt(sender));
}

static void a_send_that_took_nothing_is_interrupted(void)
{
	struct pair pair = open_tight_pair();
	catch_signal(NO_RESTART);
	long result;
	eventually((result = interrupt(start_blocked(send_beyond_buffers, pair.client))) < 0);
	assert_fails(result, EINTR);
}

static void no_thread_of_the_library_takes_a_signal(void)
{
	int listener = new_listener();
	struct pair pair = join(new_socket(), listener);
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	assert_int_equal(pthread_sigmask(SIG_BLOCK, &blocked, NULL), 0);
	assert_ok(kill(getpid(), SIGUSR1)); /* fatal in any thread that has it unblocked */
	expect_working(pair);
	assert_int_equal(sigtimedwait(&blocked, NULL, &(struct timespec){ 0 }), SIGUSR1);
}

static void recv_times_out(void)
{
	struct pair pair = open_pair();
	set_timeout(pair.server, SO_RCVTIMEO, MOMENT_MS);
	int64_t start = now_ms();
	assert_fails(receive_byte(pair.server), EAGAIN);
	expect_moment_passed(start);
	send_text(pair.client, "abc");
	await_bytes(pair.server, 3);
	assert_int_equal(receive_ten(pair.server), 3);
	set_timeout(pair.server, SO_RCVTIMEO, 0);
	struct task *reader = start_blocked(receive_byte, pair.server);
	sleep_ms(2 * MOMENT_MS);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(reader), 1);
}

static void send_times_out(void)
{
	struct pair pair = open_tight_pair();
	set_timeout(pair.client, SO_SNDTIMEO, MOMENT_MS);
	int64_t start = now_ms();
	long sent = assert_ok(send_beyond_buffers(pair.client)), more;
	expect_moment_passed(start);
	while ((more = net.send(pair.client, pattern_at((size_t)sent), BEYOND_BUFFERS, 0)) > 0)
		sent += more;
	assert_fails(more, EAGAIN);
	expect_only(pair, sent);
}

static void accept_times_out(void)
{
	int listener = new_listener();
	set_timeout(listener, SO_RCVTIMEO, MOMENT_MS);
	int64_t start = now_ms();
	assert_fails(accept_one(listener), EAGAIN);
	expect_moment_passed(start);
}

static void a_wait_can_be_cancelled(int kind)
{
	struct pair pair = open_pair();
	cancel_task(start_input_wait(kind, pair.server));
	struct task *successor = start_input_wait(kind, pair.server);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(successor), 1);
	expect_text(pair.server, "x");
	/* The cancelled call must not keep the socket open. */
	assert_ok(net.close(pair.server));
	expect_end(pair.client);
}

static void a_send_can_be_cancelled(void)
{
	struct pair pair = open_tight_pair();
	cancel_task(start_blocked(send_beyond_buffers, pair.client));
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_in_range(count_until_clean_end(pair.server), 0, BEYOND_BUFFERS - 1);
}

static void an_accept_can_be_cancelled(void)
{
	int listener = new_listener();
	cancel_task(start_blocked(accept_one, listener));
	expect_working(join(new_socket(), listener));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_SLEEPS(a_signal_interrupts_a_wait),
		CASE(a_signal_interrupts_accept),
		CASE(sa_restart_resumes_recv),
		CASE(sa_restart_resumes_accept),
		CASE(a_time_out_prevents_restart),
		CASE_WITH(an_interrupted_recv_gives_its_partial_count, NO_RESTART),
		CASE_WITH(an_interrupted_recv_gives_its_partial_count, SA_RESTART),
		CASE_WITH(an_interrupted_send_gives_its_partial_count, NO_RESTART),
		CASE_WITH(an_interrupted_send_gives_its_partial_count, SA_RESTART),
		CASE(a_send_that_took_nothing_is_interrupted),
		CASE(no_thread_of_the_library_takes_a_signal),
		CASE(recv_times_out),
		CASE(send_times_out),
		CASE(accept_times_out),
		CASES_IN_SLEEPS(a_wait_can_be_cancelled),
		CASE(a_send_can_be_cancelled),
		CASE(an_accept_can_be_cancelled),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
