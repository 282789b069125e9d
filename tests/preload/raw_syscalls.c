/* Socket calls that are made by number, through syscall() or by the instruction itself. */
#include "preload/harness/suite.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

static struct pair open_pair_by_number(void)
{
	int listener = new_socket();
	struct address address = bind_to(listener, test_host());
	assert_ok(syscall(SYS_listen, listener, 1));
	int client = assert_ok(syscall(SYS_socket, address.any.sa_family, SOCK_STREAM, 0));
	assert_ok(syscall(SYS_connect, client, &address.any, address.length));
	struct pair pair = { client, assert_ok(syscall(SYS_accept4, listener, NULL, NULL, SOCK_CLOEXEC)) };
	warm_up(pair);
	return pair;
}

static void a_connection_lives_and_ends_by_number(void)
{
	struct pair pair = open_pair_by_number();
	struct address name = { .length = sizeof name.v6 };
	assert_ok(syscall(SYS_getpeername, pair.client, &name.any, &name.length));
	expect_same_address(name, local_address(pair.server));
	assert_ok(syscall(SYS_getsockname, pair.client, &name.any, &name.length));
	expect_same_address(name, peer_address(pair.server));
	send_by_ring(pair.client, "last");
	await_bytes(pair.server, 4);
	int unread = 0;
	assert_ok(syscall(SYS_ioctl, pair.server, FIONREAD, &unread));
	assert_int_equal(unread, 4);
	assert_ok(syscall(SYS_shutdown, pair.client, SHUT_WR));
	expect_text(pair.server, "last");
	expect_end(pair.server);
}

static void a_copy_made_by_number_shares_the_ring(void)
{
	struct pair pair = open_pair_by_number();
	int copy = assert_ok(syscall(SYS_fcntl, pair.client, F_DUPFD, 0));
	int other = assert_ok(syscall(SYS_dup3, pair.server, new_socket(), O_CLOEXEC));
	char text[] = "ab";
	assert_int_equal(syscall(SYS_pwritev2, copy, &(struct iovec){ text, 1 }, 1, -1L, -1L, 0), 1);
	expect_on_ring(pair.client);
	assert_int_equal(syscall(SYS_preadv2, other, &(struct iovec){ text + 1, 1 }, 1, -1L, -1L, 0), 1);
	assert_string_equal(text, "aa");
}

static void waits_made_by_number_see_the_ring(void)
{
	struct pair pair = open_pair_by_number();
	int set = assert_ok(syscall(SYS_epoll_create1, 0));
	struct epoll_event event = { .events = EPOLLIN };
	assert_ok(syscall(SYS_epoll_ctl, set, EPOLL_CTL_ADD, pair.server, &event));
	send_by_ring(pair.client, "x");
	assert_int_equal(syscall(SYS_epoll_pwait, set, &event, 1, wait_limit_ms(), NULL, 0), 1);
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(pair.server, &readable);
	assert_int_equal(syscall(SYS_pselect6, pair.server + 1, &readable, NULL, NULL, &(struct timespec){ 0 }, NULL),
	                 1);
#ifdef SYS_poll
	assert_int_equal(syscall(SYS_poll, &(struct pollfd){ pair.server, POLLIN, 0 }, 1, 0), 1);
	assert_int_equal(syscall(SYS_select, pair.server + 1, &readable, NULL, NULL, &(struct timeval){ 0 }), 1);
	assert_int_equal(syscall(SYS_epoll_wait, set, &event, 1, 0), 1);
#endif
}

static void a_null_buffer_fails_and_loses_nothing(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "kept");
	await_bytes(pair.server, 4);
	assert_fails(syscall(SYS_write, pair.client, NULL, 1), EFAULT);
	assert_fails(syscall(SYS_read, pair.server, NULL, 1), EFAULT);
	expect_text(pair.server, "kept");
	expect_working(pair);
}

static void a_write_that_the_preload_cannot_see_is_never_silently_lost(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "a");
	expect_text(pair.server, "a");
	assert_int_equal(raw_call(SYS_write, pair.client, (long)"b", 1), 1);
	char byte = 0;
	ssize_t count = read(pair.server, &byte, 1);
	assert_true(count == 1 ? byte == 'b' : count == -1 && errno == ECONNRESET);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_connection_lives_and_ends_by_number),
		CASE(a_copy_made_by_number_shares_the_ring),
		CASE(waits_made_by_number_see_the_ring),
		CASE(a_null_buffer_fails_and_loses_nothing),
		CASE(a_write_that_the_preload_cannot_see_is_never_silently_lost),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
