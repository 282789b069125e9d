/* Questions about a socket get TCP's answers, with the ring counted in. */
#include "preload/harness/suite.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

static int ask(int fd, unsigned long request)
{
	int value = -1;
	assert_ok(ioctl(fd, request, &value));
	return value;
}

static struct tcp_info info_of(int fd)
{
	struct tcp_info info = { 0 };
	assert_ok(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
	return info;
}

static void fionread_counts_unread_bytes(void)
{
	struct pair pair = open_pair();
	assert_int_equal(ask(pair.server, FIONREAD), 0);
	send_text(pair.client, "one ");
	send_text(pair.client, "two");
	await_bytes(pair.server, 7);
	assert_int_equal(ask(pair.server, FIONREAD), 7);
	expect_text(pair.server, "on");
	assert_int_equal(ask(pair.server, FIONREAD), 5);
	expect_on_ring(pair.server);
	assert_ok(shutdown(pair.client, SHUT_WR));
	await_events(pair.server, POLLRDHUP);
	assert_int_equal(ask(pair.server, FIONREAD), 5);
}

static void siocoutq_falls_to_zero_once_all_is_read(void)
{
	struct pair pair = open_tight_pair();
	size_t sent = assert_ok(send(pair.client, pattern_at(0), BEYOND_BUFFERS, MSG_DONTWAIT));
	assert_in_range(ask(pair.client, SIOCOUTQ), 1, sent);
	expect_pattern(pair.server, 0, sent);
	eventually(ask(pair.client, SIOCOUTQ) == 0);
}

static void tcp_info_counts_each_byte_once(void)
{
	struct pair pair = open_pair();
	eventually(ask(pair.client, SIOCOUTQ) == 0);
	struct tcp_info client = info_of(pair.client), server = info_of(pair.server);
	send_pattern(pair.client, 0, 1000);
	expect_pattern(pair.server, 0, 1000);
	assert_int_equal(info_of(pair.server).tcpi_bytes_received - server.tcpi_bytes_received, 1000);
	assert_int_equal(info_of(pair.client).tcpi_bytes_sent - client.tcpi_bytes_sent, 1000);
	eventually(info_of(pair.client).tcpi_bytes_acked - client.tcpi_bytes_acked == 1000);
	send_by_ring(pair.client, "unread");
	assert_ok(shutdown(pair.server, SHUT_WR));
	expect_end(pair.client);
	expect_text(pair.server, "unread");
	assert_int_equal(info_of(pair.server).tcpi_bytes_received - server.tcpi_bytes_received, 1006);
}

/* A server that drops idle clients by these fields must not drop a busy one. */
static void tcp_info_does_not_call_a_busy_connection_idle(void)
{
	enum { TICKS_MS = 20 };
	struct pair pair = open_pair();
	sleep_ms(4 * MOMENT_MS);
	int64_t start = now_ms();
	expect_working(pair);
	struct tcp_info info = info_of(pair.client);
	assert_in_range(info.tcpi_last_data_sent, 0, now_ms() - start + TICKS_MS);
	assert_in_range(info.tcpi_last_data_recv, 0, now_ms() - start + TICKS_MS);
	expect_on_ring(pair.client);
}

static void a_short_tcp_info_is_not_overrun(void)
{
	enum { ROOM = 8 };
	struct pair pair = open_pair();
	uint8_t bytes[sizeof(struct tcp_info)];
	socklen_t length = ROOM;
	memset(bytes, '?', sizeof bytes);
	expect_working(pair);
	assert_ok(getsockopt(pair.client, IPPROTO_TCP, TCP_INFO, bytes, &length));
	assert_int_equal(length, ROOM);
	expect_filled(bytes + ROOM, '?', sizeof bytes - ROOM);
	expect_on_ring(pair.client);
}

/* The replay lifts both limits while it lasts. */
static void send_limits_are_the_same_after_the_return_to_tcp(void)
{
	enum { LOW_WATER = 4 * KIB };
	struct pair pair = open_sized_pair(8 * KIB);
	set_option(pair.client, IPPROTO_TCP, TCP_NOTSENT_LOWAT, LOW_WATER);
	int buffer = get_option(pair.client, SOL_SOCKET, SO_SNDBUF);
	size_t sent = assert_ok(send(pair.client, pattern_at(0), 200 * KIB, MSG_DONTWAIT));
	expect_on_ring(pair.client);
	assert_ok(shutdown(pair.client, SHUT_WR));
	assert_int_equal(get_option(pair.client, SOL_SOCKET, SO_SNDBUF), buffer);
	assert_int_equal(get_option(pair.client, IPPROTO_TCP, TCP_NOTSENT_LOWAT), LOW_WATER);
	assert_int_equal(count_until_clean_end(pair.server), sent);
}

static void a_call_that_succeeds_leaves_errno_alone(void)
{
	struct pair pair = open_cold_pair();
	char byte;
	for (int round = 0; round < 100; round++) {
		int from = round % 2 ? pair.client : pair.server, to = round % 2 ? pair.server : pair.client;
		errno = EDOM;
		assert_int_equal(write(from, "x", 1), 1);
		assert_int_equal(poll(&(struct pollfd){ .fd = to, .events = POLLIN }, 1, -1), 1);
		assert_int_equal(read(to, &byte, 1), 1);
		assert_int_equal(errno, EDOM);
	}
	warm_up(pair);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(fionread_counts_unread_bytes),
		CASE(siocoutq_falls_to_zero_once_all_is_read),
		CASE(tcp_info_counts_each_byte_once),
		CASE(tcp_info_does_not_call_a_busy_connection_idle),
		CASE(a_short_tcp_info_is_not_overrun),
		CASE(send_limits_are_the_same_after_the_return_to_tcp),
		CASE(a_call_that_succeeds_leaves_errno_alone),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
