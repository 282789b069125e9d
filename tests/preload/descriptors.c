/* A connection belongs to the open file, whatever becomes of its numbers and of the preload's own. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/ioctl.h>

/* The preload's own descriptors are all below SURVEYED. */
enum { SPARE = 100, SURVEYED = 1200 };
enum { DUP, DUP2, DUP3, DUPFD, DUPFD_CLOEXEC, DUPFD_64, SYSCALL_DUP };
enum { CLOSE, CLOSE_RANGE, CLOSEFROM, SYSCALL_CLOSE, SYSCALL_CLOSE_RANGE, DUP2_OVER, DUP3_OVER, FCLOSE };

static int duplicate_by(int how, int fd)
{
	switch (how) {
	case DUP:
		return dup(fd);
	case DUP2:
		return dup2(fd, SPARE);
	case DUP3:
		return dup3(fd, SPARE, O_CLOEXEC);
	case DUPFD:
		return fcntl(fd, F_DUPFD, SPARE);
	case DUPFD_CLOEXEC:
		return fcntl(fd, F_DUPFD_CLOEXEC, SPARE);
	case DUPFD_64:
		return fcntl64(fd, F_DUPFD, SPARE);
	default:
		return (int)syscall(SYS_dup, fd);
	}
}

static void a_duplicate_shares_the_stream(int how)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "one two three");
	expect_text(pair.server, "one ");
	int copy = assert_ok(duplicate_by(how, pair.server));
	expect_text(copy, "two ");
	send_text(copy, "a");
	send_text(pair.server, "b");
	expect_on_ring(pair.client);
	assert_ok(close(pair.server));
	send_text(copy, "c");
	expect_text(copy, "three");
	expect_text(pair.client, "abc");
	warm_up((struct pair){ pair.client, copy });
	expect_nothing_to_read(pair.client);
	assert_ok(close(copy));
	expect_end(pair.client);
}

static void duplicates_share_the_blocking_mode(void)
{
	struct pair pair = open_pair();
	int copy = assert_ok(dup(pair.server));
	assert_ok(ioctl(copy, FIONBIO, &(int){ 1 }));
	assert_fails(receive_byte(pair.server), EAGAIN);
	set_nonblocking(pair.server, false);
	struct task *reader = start_blocked(receive_byte, copy);
	send_by_ring(pair.client, "x");
	assert_int_equal(finish_woken(reader), 1);
}

static void calls_that_close_nothing_change_nothing(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	assert_int_equal(dup2(pair.server, pair.server), pair.server);
	assert_fails(dup3(pair.server, pair.server, 0), EINVAL);
	assert_fails(dup2(SPARE, pair.server), EBADF);
	assert_ok(close_range(pair.server, pair.server, CLOSE_RANGE_CLOEXEC));
	assert_true(is_close_on_exec(pair.server));
	expect_text(pair.server, "unread");
	expect_working(pair);
	warm_up(pair);
}

static void close_by(int how, int fd)
{
	switch (how) {
	case CLOSE:
		assert_ok(close(fd));
		break;
	case CLOSE_RANGE:
		assert_ok(close_range(fd, ~0U, 0));
		break;
	case CLOSEFROM:
		closefrom(fd);
		break;
	case SYSCALL_CLOSE:
		assert_ok(syscall(SYS_close, fd));
		break;
	case SYSCALL_CLOSE_RANGE:
		assert_ok(syscall(SYS_close_range, fd, ~0U, 0));
		break;
	case DUP2_OVER:
		assert_ok(dup2(STDERR_FILENO, fd));
		break;
	case DUP3_OVER:
		assert_ok(dup3(STDERR_FILENO, fd, 0));
		break;
	default:
		assert_ok(fclose(fdopen(fd, "w")));
	}
}

static void a_close_delivers_and_frees_the_number(int how)
{
	struct pair pair = open_pair();
	struct gate pipe = new_gate();
	int fd = assert_ok(dup2(pair.server, SPARE));
	assert_ok(close(pair.server));
	warm_up((struct pair){ pair.client, fd });
	send_by_ring(fd, "last words");
	close_by(how, fd);
	/* Unseen, as when libc opens a file for itself. */
	assert_int_equal(raw_call(SYS_dup3, pipe.ends[1], fd, 0), fd);
	assert_int_equal(write(fd, "x", 1), 1);
	pass_gate(pipe);
	expect_text(pair.client, "last words");
	expect_end(pair.client);
}

static void the_preload_takes_no_low_number(void)
{
	int first = STDERR_FILENO + 1;
	closefrom(first);
	struct pair pair = open_pair();
	for (int fd = first; fd < SPARE; fd++)
		if (fd != pair.client && fd != pair.server)
			assert_fails(raw_call(SYS_fcntl, fd, F_GETFD), EBADF);
}

static void the_preloads_descriptors_are_close_on_exec(void)
{
	closefrom(SPARE);
	open_pair();
	int found = 0;
	for (int fd = SPARE; fd < SURVEYED; fd++) {
		long flags = raw_call(SYS_fcntl, fd, F_GETFD);
		assert_true(flags != 0);
		found += flags > 0;
	}
	assert_int_equal(found > 0, on_preload());
}

static void expect_wakes_and_upgrades(struct pair pair)
{
	expect_text(pair.server, "unread");
	for (int kind = IN_POLL; kind <= IN_RECV; kind++) {
		struct task *waiter = start_input_wait(kind, pair.server);
		send_text(pair.client, "x");
		assert_int_equal(finish_woken(waiter), 1);
		expect_text(pair.server, "x");
	}
	send_text(pair.client, "last words");
	assert_ok(close(pair.client));
	expect_text(pair.server, "last words");
	expect_end(pair.server);
	expect_working(open_pair());
}

/* A thread of the preload's would keep the old table, and with it every file that the program closes from then on. */
static void a_table_of_its_own_is_the_only_one(void)
{
	enum { UNSHARE = 1 << 1 };
	int ends[2];
	char byte;
	skip_under_thread_sanitizer("its thread keeps the old table");
	assert_ok(pipe2(ends, O_NONBLOCK));
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	assert_ok(close_range(ends[1], ends[1], UNSHARE));
	assert_int_equal(read(ends[0], &byte, 1), 0);
	expect_wakes_and_upgrades(pair);
}

static struct gate number_is_reused;

static long send_once_number_is_reused(int fd)
{
	pass_gate(number_is_reused);
	return send(fd, "old", 3, 0);
}

static void a_thread_with_the_old_table_keeps_its_own_socket(void)
{
	enum { UNSHARE = 1 << 1 };
	struct pair old = open_pair();
	number_is_reused = new_gate();
	struct task *sender = start_task(send_once_number_is_reused, old.client);
	assert_ok(close_range(old.client, old.client, UNSHARE));
	struct pair new = open_cold_pair();
	int reused = new.client == old.client || new.server == old.client ? old.client : dup2(new.client, old.client);
	int peer = reused == new.server ? new.client : new.server;
	for (int round = 0; round < 100; round++) { /* enough to move it, were that allowed */
		send_text(reused, "x");
		expect_text(peer, "x");
		send_text(peer, "y");
		expect_text(reused, "y");
	}
	open_gate(number_is_reused);
	assert_int_equal(finish_task(sender), 3);
	expect_nothing_to_read(peer);
	expect_text(old.server, "old");
}

static void closing_everything_else_does_no_harm(int how)
{
	struct pair pair = open_pair();
	int first = (pair.client > pair.server ? pair.client : pair.server) + 1;
	send_by_ring(pair.client, "unread");
	if (how == CLOSE)
		for (int fd = first; fd < SURVEYED; fd++)
			close(fd);
	else
		close_by(how, first);
	expect_wakes_and_upgrades(pair);
}

static void the_program_may_take_any_number(void)
{
	limit_descriptors(2 * SURVEYED);
	struct pair pair = open_pair();
	struct gate pipe = new_gate();
	send_by_ring(pair.client, "unread");
	for (int fd = SPARE; fd < SURVEYED; fd++)
		assert_int_equal(dup2(pipe.ends[1], fd), fd);
	expect_wakes_and_upgrades(pair);
	assert_int_equal(events_now(pipe.ends[0], POLLIN), 0);
	for (int fd = SPARE; fd < SURVEYED; fd++) {
		assert_int_equal(write(fd, "x", 1), 1);
		pass_gate(pipe);
		assert_ok(close(fd));
	}
}

/* The call in progress keeps the connection open, and never sees the socket that takes its number. */
static void a_blocked_reader_outlives_a_close(void)
{
	skip_under_thread_sanitizer("it calls the close itself a race");
	struct pair pair = open_pair();
	struct task *reader = start_blocked(receive_byte, pair.server);
	expect_on_ring(pair.server);
	assert_ok(close(pair.server));
	struct pair next = open_pair();
	expect_working(next);
	expect_nothing_to_read(pair.client);
	send_text(pair.client, "x");
	assert_int_equal(finish_woken(reader), 1);
	expect_end(pair.client);
	expect_working(next);
}

static void a_blocked_writer_outlives_a_close(void)
{
	skip_under_thread_sanitizer("it calls the close itself a race");
	struct pair pair = open_tight_pair();
	struct task *writer = start_blocked(send_beyond_buffers, pair.client);
	assert_ok(close(pair.client));
	struct pair next = open_pair();
	assert_int_equal(count_until_clean_end(pair.server), BEYOND_BUFFERS);
	assert_int_equal(finish_woken(writer), BEYOND_BUFFERS);
	expect_working(next);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_duplicate_shares_the_stream, DUP),
		CASE_WITH(a_duplicate_shares_the_stream, DUP2),
		CASE_WITH(a_duplicate_shares_the_stream, DUP3),
		CASE_WITH(a_duplicate_shares_the_stream, DUPFD),
		CASE_WITH(a_duplicate_shares_the_stream, DUPFD_CLOEXEC),
		CASE_WITH(a_duplicate_shares_the_stream, DUPFD_64),
		CASE_WITH(a_duplicate_shares_the_stream, SYSCALL_DUP),
		CASE(duplicates_share_the_blocking_mode),
		CASE(calls_that_close_nothing_change_nothing),
		CASE_WITH(a_close_delivers_and_frees_the_number, CLOSE),
		CASE_WITH(a_close_delivers_and_frees_the_number, CLOSE_RANGE),
		CASE_WITH(a_close_delivers_and_frees_the_number, CLOSEFROM),
		CASE_WITH(a_close_delivers_and_frees_the_number, SYSCALL_CLOSE),
		CASE_WITH(a_close_delivers_and_frees_the_number, SYSCALL_CLOSE_RANGE),
		CASE_WITH(a_close_delivers_and_frees_the_number, DUP2_OVER),
		CASE_WITH(a_close_delivers_and_frees_the_number, DUP3_OVER),
		CASE_WITH(a_close_delivers_and_frees_the_number, FCLOSE),
		CASE(the_preload_takes_no_low_number),
		CASE(the_preloads_descriptors_are_close_on_exec),
		CASE_WITH(closing_everything_else_does_no_harm, CLOSE),
		CASE_WITH(closing_everything_else_does_no_harm, CLOSE_RANGE),
		CASE_WITH(closing_everything_else_does_no_harm, CLOSEFROM),
		CASE_WITH(closing_everything_else_does_no_harm, SYSCALL_CLOSE_RANGE),
		CASE(a_table_of_its_own_is_the_only_one),
		CASE(a_thread_with_the_old_table_keeps_its_own_socket),
		CASE(the_program_may_take_any_number),
		CASE(a_blocked_reader_outlives_a_close),
		CASE(a_blocked_writer_outlives_a_close),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
