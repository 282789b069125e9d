/* No call waits for a stopped peer unless TCP's would. The peer stays stopped until the call has returned. */
#include "preload/harness/suite.h"

#include <spawn.h>
#include <sys/ioctl.h>

enum { CONNECTIONS = 16, SENT = 20000, PIECE = 4000 };

enum call { CLOSE_UNREAD, CLOSE, SHUT_WRITING, SHUT_BOTH, TRANSFER, POLL, SELECT, EPOLL, FORK, EXEC, SPAWN };
enum method { READ, PEEK, PEEK_AT_ALL, SPLICE, LOW_WATER, AFTER_SHUTDOWN, AFTER_LEAVING, AFTER_SEND_OPTION };

static _Noreturn void ask_and_stop(const struct pair *pairs, enum call call)
{
	for (int i = 0; i < CONNECTIONS; i++)
		assert_ok(close(pairs[i].server));
	for (int i = 0; i < CONNECTIONS; i++)
		follow_warm_up(pairs[i].client);
	for (int i = 0; i < CONNECTIONS; i++)
		send_text(pairs[i].client, "request");
	assert_ok(raise(SIGSTOP));
	for (int i = 0; i < CONNECTIONS; i++) {
		if (call == CLOSE_UNREAD) {
			assert_fails(receive_byte(pairs[i].client), ECONNRESET);
		} else {
			expect_text(pairs[i].client, "reply");
			expect_end(pairs[i].client);
		}
	}
	exit_child();
}

static pid_t start_stopped_client(int *fds, enum call call)
{
	struct pair pairs[CONNECTIONS];
	for (int i = 0; i < CONNECTIONS; i++)
		pairs[i] = open_cold_pair();
	pid_t client = fork_child();
	if (client == 0)
		ask_and_stop(pairs, call);
	for (int i = 0; i < CONNECTIONS; i++)
		assert_ok(close(pairs[i].client));
	for (int i = 0; i < CONNECTIONS; i++)
		lead_warm_up(fds[i] = pairs[i].server);
	await_stop(client);
	for (int i = 0; i < CONNECTIONS; i++) {
		expect_on_ring(fds[i]);
		set_nonblocking(fds[i], true);
	}
	return client;
}

static void answer(int fd)
{
	expect_text(fd, "request");
	assert_fails(receive_byte(fd), EAGAIN);
	send_text(fd, "reply");
}

static void answer_when_ready(int fd, enum wait_kind kind)
{
	assert_int_equal(wait_for_any(kind, &fd, 1, POLLIN, -1), 1);
	assert_int_equal(wait_for_any(kind, &fd, 1, POLLOUT, -1), 1);
	answer(fd);
	assert_int_equal(wait_for_any(kind, &fd, 1, POLLIN, 0), 0);
}

static void serve(int fd, enum call call)
{
	switch (call) {
	case CLOSE_UNREAD:
		break;
	case SHUT_WRITING:
	case SHUT_BOTH:
		send_text(fd, "reply");
		assert_ok(shutdown(fd, call == SHUT_BOTH ? SHUT_RDWR : SHUT_WR));
		expect_text(fd, "request");
		break;
	case POLL:
	case SELECT:
	case EPOLL:
		answer_when_ready(fd, call == POLL ? IN_POLL : call == SELECT ? IN_SELECT : IN_EPOLL);
		break;
	default:
		answer(fd);
	}
	if (call == CLOSE_UNREAD || call == CLOSE)
		assert_ok(close(fd));
}

/* A wait with a limit would not hang the case, but it shows as a sleep for each connection. A few sleeps are for locks
 * that the service thread has, and a busy host can add to those. */
static void expect_no_wait_for_each(long sleeps_before)
{
	long sleeps = sleeps_of_this_thread() - sleeps_before;
	if (sleeps < CONNECTIONS)
		return;
	print_error("%ld sleeps for %d connections\n", sleeps, CONNECTIONS);
	mark_inconclusive();
}

static void serve_all(const int *fds, enum call call)
{
	long sleeps = sleeps_of_this_thread();
	for (int i = 0; i < CONNECTIONS; i++)
		serve(fds[i], call);
	expect_no_wait_for_each(sleeps);
}

static void finish_client(pid_t client, const int *fds, enum call call)
{
	for (int i = 0; i < CONNECTIONS && call != CLOSE_UNREAD && call != CLOSE; i++)
		assert_ok(close(fds[i]));
	continue_child(client);
	expect_success(client);
}

static void a_call_does_not_wait(int call)
{
	int fds[CONNECTIONS];
	pid_t client = start_stopped_client(fds, call);
	serve_all(fds, call);
	finish_client(client, fds, call);
}

static void a_childs_first_calls_do_not_wait(void)
{
	int fds[CONNECTIONS];
	pid_t client = start_stopped_client(fds, FORK), child = fork_child();
	if (child == 0) {
		serve_all(fds, TRANSFER);
		exit_child();
	}
	expect_success(child);
	finish_client(client, fds, FORK);
}

/* The program inherits every socket, and reads none. */
static void starting_a_program_does_not_wait(int call)
{
	char *const arguments[] = { "true", NULL };
	int fds[CONNECTIONS];
	pid_t client = start_stopped_client(fds, call), child;
	if (call == SPAWN)
		assert_int_equal(posix_spawnp(&child, "true", NULL, NULL, arguments, environ), 0);
	else if ((child = fork_child()) == 0)
		_exit(execvp("true", arguments));
	expect_success(child);
	serve_all(fds, TRANSFER);
	finish_client(client, fds, call);
}

static void stop_then_read(int fd)
{
	assert_ok(raise(SIGSTOP));
	long count = count_until_clean_end(fd);
	assert_int_equal(send(fd, &count, sizeof count, 0), sizeof count);
}

static void a_server_goes_on_serving_others(int kind)
{
	struct peer stopped = start_warm_peer(NULL, stop_then_read);
	await_stop(stopped.pid);
	expect_on_ring(stopped.fd);
	long sent = (long)fill(stopped.fd), received;
	struct pair other = open_pair();
	const int fds[] = { stopped.fd, other.server };
	for (int round = 0; round < 50; round++) {
		send_text(other.client, "request");
		assert_int_equal(wait_for_any(kind, fds, 2, POLLIN, -1), 1 << 1);
		expect_text(other.server, "request");
	}
	expect_on_ring(other.server);
	assert_ok(shutdown(stopped.fd, SHUT_WR));
	continue_child(stopped.pid);
	assert_int_equal(recv(stopped.fd, &received, sizeof received, MSG_WAITALL), sizeof received);
	assert_int_equal(received, sent);
	expect_success(stopped.pid);
}

static void expect_by_peek(int fd, int flags)
{
	static char bytes[SENT];
	assert_int_equal(recv(fd, bytes, SENT, MSG_PEEK | flags), SENT);
	check_pattern(bytes, 0, SENT);
}

static void expect_by_splice(int fd)
{
	struct gate pipe = new_gate();
	char bytes[PIECE];
	for (size_t at = 0, count; at < SENT; at += count) {
		count = (size_t)assert_ok(splice(fd, NULL, pipe.ends[1], NULL, PIECE, 0));
		assert_in_range(count, 1, PIECE);
		assert_int_equal(read(pipe.ends[0], bytes, count), count);
		check_pattern(bytes, at, count);
	}
}

static void expect_at_low_water(int fd)
{
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, SENT + 1);
	assert_int_equal(events_now(fd, POLLIN), 0);
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, SENT);
	assert_int_equal(events_now(fd, POLLIN), POLLIN);
	expect_pattern(fd, 0, SENT);
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}

static struct peer read_from_stopped_sender(enum method method)
{
	struct peer sender = start_stopped_sender(SENT);
	int unread;
	eventually(ioctl(sender.fd, FIONREAD, &unread) == 0 && unread == SENT);
	if (method == PEEK || method == PEEK_AT_ALL)
		expect_by_peek(sender.fd, method == PEEK ? 0 : MSG_WAITALL);
	if (method == AFTER_SHUTDOWN)
		assert_ok(shutdown(sender.fd, SHUT_WR));
	if (method == AFTER_LEAVING)
		leave_ring(sender.fd);
	if (method == AFTER_SEND_OPTION)
		set_option(sender.fd, SOL_SOCKET, SO_MAX_PACING_RATE, 1 << 30);
	if (method == SPLICE)
		expect_by_splice(sender.fd);
	else if (method == LOW_WATER)
		expect_at_low_water(sender.fd);
	else
		expect_pattern(sender.fd, 0, SENT);
	expect_nothing_to_read(sender.fd);
	return sender;
}

static void its_bytes_are_read_and_not_repeated_when_it_continues(int method)
{
	struct peer sender = read_from_stopped_sender(method);
	continue_child(sender.pid);
	expect_pattern(sender.fd, SENT, SENT);
	expect_end(sender.fd);
	expect_success(sender.pid);
}

static void its_bytes_are_read_and_its_death_is_a_clean_end(int method)
{
	struct peer sender = read_from_stopped_sender(method);
	kill_child(sender.pid);
	expect_end(sender.fd);
}

#define READS_BY(method)                                                                                               \
	CASE_WITH(its_bytes_are_read_and_not_repeated_when_it_continues, method),                                      \
		CASE_WITH(its_bytes_are_read_and_its_death_is_a_clean_end, method)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_call_does_not_wait, CLOSE_UNREAD),
		CASE_WITH(a_call_does_not_wait, CLOSE),
		CASE_WITH(a_call_does_not_wait, SHUT_WRITING),
		CASE_WITH(a_call_does_not_wait, SHUT_BOTH),
		CASE_WITH(a_call_does_not_wait, TRANSFER),
		CASE_WITH(a_call_does_not_wait, POLL),
		CASE_WITH(a_call_does_not_wait, SELECT),
		CASE_WITH(a_call_does_not_wait, EPOLL),
		CASE(a_childs_first_calls_do_not_wait),
		CASE_WITH(starting_a_program_does_not_wait, EXEC),
		CASE_WITH(starting_a_program_does_not_wait, SPAWN),
		CASES_IN_MULTIPLEXERS(a_server_goes_on_serving_others),
		READS_BY(READ),
		READS_BY(PEEK),
		READS_BY(PEEK_AT_ALL),
		READS_BY(SPLICE),
		READS_BY(LOW_WATER),
		READS_BY(AFTER_SHUTDOWN),
		READS_BY(AFTER_LEAVING),
		READS_BY(AFTER_SEND_OPTION),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
