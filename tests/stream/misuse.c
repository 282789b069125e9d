/* Calls on the wrong descriptor or in the wrong state fail cleanly. */
#include "support/suite.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

static void expect_not_a_socket(int fd)
{
	struct address address = parse_address(test_host(), 0);
	int value = 1;
	socklen_t length = sizeof value;
	assert_fails(net.send(fd, "x", 1, 0), EBADF);
	assert_fails(receive_byte(fd), EBADF);
	assert_fails(net.bind(fd, &address.any, address.length), EBADF);
	assert_fails(net.listen(fd, 1), EBADF);
	assert_fails(accept_one(fd), EBADF);
	assert_fails(try_connect(fd, address), EBADF);
	assert_fails(net.shutdown(fd, SHUT_RDWR), EBADF);
	assert_fails(net.getsockname(fd, &address.any, &address.length), EBADF);
	assert_fails(net.getpeername(fd, &address.any, &address.length), EBADF);
	assert_fails(net.setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &value, length), EBADF);
	assert_fails(net.getsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &value, &length), EBADF);
	assert_fails(net.fcntl(fd, F_GETFL), EBADF);
	assert_fails(net.close(fd), EBADF);
}

static void closed_and_impossible_descriptors_are_bad(void)
{
	int fd = new_socket();
	assert_ok(net.close(fd));
	expect_not_a_socket(fd);
	expect_not_a_socket(-1);
	expect_not_a_socket(INT_MAX);
}

static void a_plain_descriptor_is_bad_and_is_left_open(void)
{
	skip_on_kernel();
	int fd = assert_ok(socket(AF_INET, SOCK_STREAM, 0));
	expect_not_a_socket(fd);
	assert_ok(close(fd));
}

static void other_kinds_of_socket_are_not_supported(void)
{
	skip_on_kernel();
	assert_fails(rsocket(AF_UNIX, SOCK_STREAM, 0), ENOTSUP);
	assert_fails(rsocket(AF_INET, SOCK_SEQPACKET, 0), ENOTSUP);
	assert_fails(rsocket(AF_INET, SOCK_STREAM, IPPROTO_UDP), ENOTSUP);
	assert_fails(rsocket(AF_INET, SOCK_DGRAM, IPPROTO_TCP), ENOTSUP);
}

static void expect_unconnected(int fd)
{
	struct address address = { .length = sizeof address.v6 };
	assert_fails(receive_byte(fd), ENOTCONN);
	assert_int_equal(net.send(fd, "x", 1, 0), -1);
	assert_true(errno == ENOTCONN || errno == EPIPE); /* stock rsockets' answer, and TCP's */
	assert_fails(net.getpeername(fd, &address.any, &address.length), ENOTCONN);
}

static void an_unconnected_socket_carries_nothing(void)
{
	int fd = new_socket();
	expect_unconnected(fd);
	assert_fails(net.shutdown(fd, SHUT_RDWR), ENOTCONN);
	assert_fails(accept_one(fd), EINVAL);
	expect_unconnected(new_listener());
}

static void a_connected_socket_stays_as_it_is(void)
{
	struct pair pair = open_pair();
	assert_fails(try_connect(pair.client, local_address(new_listener())), EISCONN);
	assert_fails(net.listen(pair.client, 1), EINVAL);
	assert_fails(accept_one(pair.client), EINVAL);
	assert_fails(net.shutdown(pair.client, 42), EINVAL);
	expect_working(pair);
}

static void a_short_address_is_invalid(void)
{
	struct address address = local_address(new_listener());
	int fd = new_socket();
	assert_fails(net.bind(fd, &address.any, 4), EINVAL);
	assert_fails(net.connect(fd, &address.any, 4), EINVAL);
}

static void a_null_piece_is_a_fault_and_loses_nothing(void)
{
	char bytes[8] = "";
	struct iovec pieces[] = { { bytes, sizeof bytes }, { NULL, sizeof bytes } };
	struct pair pair = open_pair();
	assert_fails(net.sendto(pair.client, NULL, 1, 0, NULL, 0), EFAULT);
	assert_fails(net.writev(pair.client, &pieces[1], 1), EFAULT);
	send_text(pair.client, "x");
	assert_fails(net.recvfrom(pair.server, NULL, 1, 0, NULL, NULL), EFAULT);
	assert_fails(net.readv(pair.server, &pieces[1], 1), EFAULT);
	assert_int_equal(net.readv(pair.server, pieces, 2), 1);
	assert_string_equal(bytes, "x");
	expect_working(pair);
}

static void descriptor_flags_are_kept(void)
{
	int plain = new_socket();
	int flagged = assert_ok(net.socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	assert_false(net.fcntl(plain, F_GETFL) & O_NONBLOCK);
	assert_true(assert_ok(net.fcntl(flagged, F_GETFL)) & O_NONBLOCK);
	assert_int_equal(net.fcntl(flagged, F_GETFD), FD_CLOEXEC);
	assert_ok(net.fcntl(plain, F_SETFD, FD_CLOEXEC));
	assert_true(is_close_on_exec(plain));
	assert_fails(net.fcntl(plain, -1), on_kernel() ? EINVAL : ENOTSUP);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(closed_and_impossible_descriptors_are_bad), CASE(a_plain_descriptor_is_bad_and_is_left_open),
		CASE(other_kinds_of_socket_are_not_supported),   CASE(an_unconnected_socket_carries_nothing),
		CASE(a_connected_socket_stays_as_it_is),         CASE(a_short_address_is_invalid),
		CASE(a_null_piece_is_a_fault_and_loses_nothing), CASE(descriptor_flags_are_kept),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
