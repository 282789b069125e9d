#include "support/datagrams.h"

#include "support/suite.h"

#include <string.h>

int new_datagram_socket(const char *host)
{
	int fd = assert_ok(net.socket(parse_address(host, 0).any.sa_family, SOCK_DGRAM, 0));
	bind_to(fd, host);
	return fd;
}

void send_datagram(int fd, size_t number, size_t size)
{
	assert_int_equal(assert_ok(net.send(fd, pattern_at(number), size, 0)), size);
}

void send_datagram_to(int fd, struct address to, size_t number, size_t size)
{
	assert_int_equal(assert_ok(net.sendto(fd, pattern_at(number), size, 0, &to.any, to.length)), size);
}

struct address expect_datagram(int fd, size_t number, size_t size)
{
	uint8_t bytes[4 * KIB];
	struct address from = { .length = sizeof from.v6 };
	await_events(fd, POLLIN);
	assert_int_equal(assert_ok(net.recvfrom(fd, bytes, sizeof bytes, 0, &from.any, &from.length)), size);
	check_pattern(bytes, number, size);
	return from;
}

bool datagrams_on_path(int fd)
{
	return on_kernel() || strcmp(shunt_text(fd, SHUNT_SO_PATH), on_path("tcp") ? "udp" : test_path()) == 0;
}

static bool pass_one(struct pair pair)
{
	bool was_on_path = datagrams_on_path(pair.client);
	send_datagram(pair.client, 0, 1);
	expect_datagram(pair.server, 0, 1);
	return was_on_path;
}

void warm_up_datagrams(struct pair pair)
{
	eventually(pass_one(pair));
}
