#include "support/sockets.h"

#include "support/calls.h"
#include "support/check.h"
#include "support/environment.h"
#include "support/runner.h"
#include "support/upgraded.h"
#include "support/waits.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum { BACKLOG = 128, TIGHT_BUFFER = 65536 };

struct address parse_address(const char *host, int port)
{
	struct address v4 = { .v4 = { .sin_family = AF_INET, .sin_port = htons(port) }, .length = sizeof v4.v4 };
	struct address v6 = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) }, .length = sizeof v6.v6 };
	if (inet_pton(AF_INET, host, &v4.v4.sin_addr) == 1)
		return v4;
	assert_int_equal(inet_pton(AF_INET6, host, &v6.v6.sin6_addr), 1);
	return v6;
}

int port_of(struct address address)
{
	return ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
}

static struct address ask_address(__typeof__(rgetsockname) *ask, int fd)
{
	struct address address = { .length = sizeof address.v6 };
	assert_ok(ask(fd, &address.any, &address.length));
	return address;
}

struct address local_address(int fd)
{
	return ask_address(net.getsockname, fd);
}

struct address peer_address(int fd)
{
	return ask_address(net.getpeername, fd);
}

void expect_same_address(struct address actual, struct address expected)
{
	assert_int_equal(actual.length, expected.length);
	assert_memory_equal(&actual.any, &expected.any, expected.length);
}

bool has_ipv6_loopback(void)
{
	struct address loopback = parse_address("::1", 0);
	int fd = socket(AF_INET6, SOCK_STREAM, 0);
	if (fd < 0)
		return false;
	bool is_bound = bind(fd, &loopback.any, loopback.length) == 0;
	close(fd);
	return is_bound;
}

void skip_without_ipv6_loopback(void)
{
	skip_on("rdma", "no device serves a loopback address");
	if (!has_ipv6_loopback())
		skip_for_lack_of("IPv6 on loopback");
}

int new_socket(void)
{
	return assert_ok(net.socket(parse_address(test_host(), 0).any.sa_family, SOCK_STREAM, 0));
}

struct address bind_to(int fd, const char *host)
{
	struct address address = parse_address(host, 0);
	assert_ok(net.bind(fd, &address.any, address.length));
	return local_address(fd);
}

int start_listening(int fd)
{
	bind_to(fd, test_host());
	assert_ok(net.listen(fd, BACKLOG));
	return fd;
}

int new_listener(void)
{
	return start_listening(new_socket());
}

int try_connect(int fd, struct address to)
{
	return net.connect(fd, &to.any, to.length);
}

/* Checks a new connection's path and sets TCP_NODELAY: Nagle's algorithm would stall the cases that send several small
 * pieces and then wait. */
static int check_connection(int fd)
{
	expect_on_path(fd);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return fd;
}

int connect_to(struct address to)
{
	int fd = assert_ok(net.socket(to.any.sa_family, SOCK_STREAM, 0));
	assert_ok(try_connect(fd, to));
	return check_connection(fd);
}

int start_connecting(struct address to)
{
	int fd = new_socket();
	set_nonblocking(fd, true);
	assert_fails(try_connect(fd, to), EINPROGRESS);
	return fd;
}

int finish_connecting(int fd)
{
	await_events(fd, POLLOUT);
	int error = get_option(fd, SOL_SOCKET, SO_ERROR);
	if (!error)
		check_connection(fd);
	return error;
}

int accept_from(int listener)
{
	return check_connection(assert_ok(net.accept(listener, NULL, NULL)));
}

struct pair join(int client, int listener)
{
	assert_ok(try_connect(client, local_address(listener)));
	struct pair pair = { .client = check_connection(client), .server = accept_from(listener) };
	warm_up(pair);
	return pair;
}

static struct pair join_once(int client, int server)
{
	struct pair pair = join(client, start_listening(server));
	assert_ok(net.close(server));
	return pair;
}

struct pair open_pair(void)
{
	return join_once(new_socket(), new_socket());
}

struct pair open_cold_pair(void)
{
	int listener = new_listener(), client = connect_to(local_address(listener)), server = accept_from(listener);
	assert_ok(net.close(listener));
	return (struct pair){ client, server };
}

static int sized_socket(int buffer_size)
{
	int fd = new_socket();
	set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_size);
	set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_size);
	return fd;
}

struct pair open_sized_pair(int buffer_size)
{
	return join_once(sized_socket(buffer_size), sized_socket(buffer_size));
}

struct pair open_tight_pair(void)
{
	return open_sized_pair(TIGHT_BUFFER);
}

void close_pair(struct pair pair)
{
	assert_ok(net.close(pair.client));
	assert_ok(net.close(pair.server));
}

int plain_listener(struct address *address)
{
	*address = parse_address(test_host(), 0);
	int fd = assert_ok(socket(address->any.sa_family, SOCK_STREAM, 0));
	assert_ok(bind(fd, &address->any, address->length));
	assert_ok(listen(fd, BACKLOG));
	assert_ok(getsockname(fd, &address->any, &address->length));
	return fd;
}

int plain_client(struct address to)
{
	int fd = assert_ok(socket(to.any.sa_family, SOCK_STREAM, 0));
	assert_ok(connect(fd, &to.any, to.length));
	return fd;
}

void set_option(int fd, int level, int name, int value)
{
	assert_ok(net.setsockopt(fd, level, name, &value, sizeof value));
}

int get_option(int fd, int level, int name)
{
	int value = -1;
	socklen_t length = sizeof value;
	assert_ok(net.getsockopt(fd, level, name, &value, &length));
	assert_int_equal(length, sizeof value);
	return value;
}

void set_timeout(int fd, int name, int ms)
{
	struct timeval limit = { .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000L };
	assert_ok(net.setsockopt(fd, SOL_SOCKET, name, &limit, sizeof limit));
}

void set_zero_linger(int fd)
{
	struct linger linger = { .l_onoff = 1 };
	assert_ok(net.setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
}

void set_nonblocking(int fd, bool nonblocking)
{
	assert_ok(net.fcntl(fd, F_SETFL, nonblocking ? O_NONBLOCK : 0));
}

const char *shunt_text(int fd, int name)
{
	static _Thread_local char text[SHUNT_SO_TEXT_MAX];
	socklen_t length = sizeof text;
	memset(text, '?', sizeof text);
	assert_ok(rgetsockopt(fd, SOL_SHUNT, name, text, &length));
	assert_non_null(memchr(text, '\0', sizeof text));
	return text;
}

void expect_on_path(int fd)
{
	if (!on_kernel())
		assert_string_equal(shunt_text(fd, SHUNT_SO_PATH), test_path());
}
