/* What is safe in a signal handler stays safe, even on the socket whose call was interrupted. */
#include "preload/harness/suite.h"

#include <setjmp.h>

enum { NO_RESTART = 0, HANDLERS_BYTE = 255 };

static atomic_int target, handlers_bytes;
static atomic_bool stopping;
static sigjmp_buf escape;

/* Only once the call sleeps, since an earlier signal would count as one that came before it. */
static void signal_blocked(struct task *task)
{
	await_blocked(task);
	assert_int_equal(pthread_kill(task->thread, SIGUSR1), 0);
}

static void write_in_handler(int number)
{
	(void)number;
	int error = errno;
	if (send(target, &(uint8_t){ HANDLERS_BYTE }, 1, MSG_DONTWAIT) == 1)
		handlers_bytes++;
	errno = error;
}

static void a_handler_writes_while_a_read_waits(void)
{
	struct pair pair = open_pair();
	target = pair.server;
	handle_signal(SIGUSR1, write_in_handler, SA_RESTART);
	skip_under_thread_sanitizer("it may hold a handler back until the call returns");
	struct task *reader = start_task(receive_byte, pair.server);
	send_by_ring(pair.server, "x");
	signal_blocked(reader);
	expect_text(pair.client, "x\xff");
	send_text(pair.client, "y");
	assert_int_equal(finish_woken(reader), 1);
}

static long write_counted_bytes(int fd)
{
	long sent = 0;
	while (!stopping) {
		uint8_t bytes[100];
		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = (uint8_t)((sent + i) % HANDLERS_BYTE);
		sent += assert_ok(send(fd, bytes, sizeof bytes, 0));
	}
	block_signal(SIGUSR1);
	assert_ok(shutdown(fd, SHUT_WR));
	return sent;
}

static long read_counted_bytes(int fd)
{
	uint8_t bytes[4 * KIB];
	long counted = 0, total = 0;
	for (int count; (count = assert_ok(read(fd, bytes, sizeof bytes))) > 0; total += count)
		for (int i = 0; i < count; i++)
			if (bytes[i] != HANDLERS_BYTE && bytes[i] != counted++ % HANDLERS_BYTE)
				fail_msg("byte %ld is out of order", counted - 1);
	return total;
}

static void a_handler_writes_amid_writes(void)
{
	struct pair pair = open_pair();
	target = pair.client;
	handle_signal(SIGUSR1, write_in_handler, SA_RESTART);
	struct task *reader = start_task(read_counted_bytes, pair.server);
	expect_on_ring(pair.client);
	struct task *writer = start_task(write_counted_bytes, pair.client);
	for (int round = 0; round < scaled(300, 10000); round++) {
		assert_int_equal(pthread_kill(writer->thread, SIGUSR1), 0);
		usleep(100);
	}
	stopping = true;
	long sent = finish_task(writer);
	assert_int_equal(finish_task(reader), sent + handlers_bytes);
}

static void close_in_handler(int number)
{
	(void)number;
	close(target);
}

static void a_handler_closes_under_a_read(int flags)
{
	skip_under_thread_sanitizer("it may hold a handler back until the call returns");
	struct pair pair = open_pair();
	target = pair.server;
	handle_signal(SIGUSR1, close_in_handler, flags);
	struct task *reader = start_task(receive_byte, pair.server);
	send_by_ring(pair.server, "last words");
	signal_blocked(reader);
	assert_fails(finish_woken(reader), flags == SA_RESTART ? EBADF : EINTR);
	expect_text(pair.client, "last words");
	expect_end(pair.client);
}

static void a_handler_closes_under_a_write(void)
{
	skip_under_thread_sanitizer("it may hold a handler back until the call returns");
	struct pair pair = open_tight_pair();
	target = pair.client;
	handle_signal(SIGUSR1, close_in_handler, NO_RESTART);
	struct task *writer = start_blocked(send_beyond_buffers, pair.client);
	signal_blocked(writer);
	long sent = assert_ok(finish_woken(writer));
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

static void jump_out(int number)
{
	siglongjmp(escape, number);
}

static task_call *call_to_leave;

static long call_until_jump(int fd)
{
	return sigsetjmp(escape, 1) ? 0 : call_to_leave(fd);
}

static void leave_by_jump(task_call *call, int fd)
{
	skip_under_thread_sanitizer("it may hold a handler back until the call returns");
	call_to_leave = call;
	handle_signal(SIGUSR1, jump_out, NO_RESTART);
	struct task *task = start_blocked(call_until_jump, fd);
	if (call != send_beyond_buffers) /* which has gone on over TCP by the time that it blocks */
		expect_on_ring(fd);
	signal_blocked(task);
	assert_int_equal(finish_woken(task), 0);
}

static void a_jump_out_of_a_wait_leaves_the_socket_usable(int kind)
{
	struct pair pair = open_pair();
	leave_by_jump(input_wait(kind), pair.server);
	struct task *successor = start_input_wait(kind, pair.server);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(successor), 1);
	expect_text(pair.server, "x");
	send_text(pair.server, "last words");
	assert_ok(close(pair.server));
	expect_text(pair.client, "last words");
	expect_end(pair.client);
}

static long send_and_close(int fd)
{
	send_text(fd, "x");
	return close(fd);
}

static void a_jump_out_of_a_write_leaves_the_socket_usable(void)
{
	static uint8_t bytes[BEYOND_BUFFERS];
	struct pair pair = open_tight_pair();
	leave_by_jump(send_beyond_buffers, pair.client);
	struct task *successor = start_task(send_and_close, pair.client);
	size_t count = assert_ok(recv(pair.server, bytes, sizeof bytes, MSG_WAITALL));
	assert_in_range(count, 2, sizeof bytes - 1);
	check_pattern(bytes, 0, count - 1);
	assert_int_equal(bytes[count - 1], 'x');
	assert_ok(finish_woken(successor));
}

static void a_write_to_a_gone_peer_raises_sigpipe(void)
{
	struct pair pair = open_pair();
	count_signals(SIGPIPE);
	expect_working(pair);
	expect_on_ring(pair.client);
	assert_ok(close(pair.server));
	eventually(send(pair.client, "x", 1, MSG_NOSIGNAL) < 0 && errno == EPIPE);
	assert_int_equal(signals_counted, 0);
	assert_fails(write(pair.client, "x", 1), EPIPE);
	assert_int_equal(signals_counted, 1);
}

/* Unread bytes have nowhere to go, and the program made no write that could be blamed. */
static void a_close_after_the_peers_raises_no_sigpipe(void)
{
	struct pair pair = open_pair();
	count_signals(SIGPIPE);
	send_by_ring(pair.client, "unread");
	send_by_ring(pair.server, "unread");
	close_pair(pair);
	assert_int_equal(signals_counted, 0);
}

static void the_preload_installs_no_handler(void)
{
	struct sigaction before[SIGSYS + 1], after;
	for (int number = 1; number <= SIGSYS; number++)
		assert_ok(sigaction(number, NULL, &before[number]));
	open_pair();
	for (int number = 1; number <= SIGSYS; number++) {
		assert_ok(sigaction(number, NULL, &after));
		assert_true(after.sa_handler == before[number].sa_handler);
	}
	assert_false(is_signal_blocked(SIGUSR1));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_handler_writes_while_a_read_waits),
		CASE(a_handler_writes_amid_writes),
		CASE_WITH(a_handler_closes_under_a_read, NO_RESTART),
		CASE_WITH(a_handler_closes_under_a_read, SA_RESTART),
		CASE(a_handler_closes_under_a_write),
		CASES_IN_SLEEPS(a_jump_out_of_a_wait_leaves_the_socket_usable),
		CASE(a_jump_out_of_a_write_leaves_the_socket_usable),
		CASE(a_write_to_a_gone_peer_raises_sigpipe),
		CASE(a_close_after_the_peers_raises_no_sigpipe),
		CASE(the_preload_installs_no_handler),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
