/* Features of TCP that the ring lacks still take effect. */
#include "preload/harness/suite.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

enum { BY_FCNTL, BY_IOCTL };
/* Enough to bring a connection back to the ring, if nothing forbade it. */
enum { BUSY_ROUNDS = 300 };

static void keep_busy(struct pair pair)
{
	for (int round = 0; round < BUSY_ROUNDS; round++)
		expect_working(pair);
}

static void urgent_data_keeps_its_mark(void)
{
	struct pair pair = open_pair();
	char bytes[16];
	for (int round = 0; round < 2; round++) {
		send_text(pair.client, "before");
		if (round == 0)
			expect_on_ring(pair.client);
		assert_int_equal(send(pair.client, "!", 1, MSG_OOB), 1);
		send_text(pair.client, "after");
		assert_int_equal(await_events(pair.server, POLLPRI), POLLPRI);
		assert_int_equal(sockatmark(pair.server), 0);
		assert_int_equal(recv(pair.server, bytes, sizeof bytes, 0), 6);
		assert_int_equal(sockatmark(pair.server), 1);
		assert_int_equal(recv(pair.server, bytes, 1, MSG_OOB), 1);
		assert_int_equal(bytes[0], '!');
		expect_text(pair.server, "after");
		keep_busy(pair);
	}
}

static void arrivals_raise_sigio(int how)
{
	struct pair pair = open_pair();
	count_signals(SIGIO);
	send_by_ring(pair.client, "unread");
	assert_ok(fcntl(pair.server, F_SETOWN, getpid()));
	assert_ok(how == BY_FCNTL ? fcntl(pair.server, F_SETFL, O_ASYNC) : ioctl(pair.server, FIOASYNC, &(int){ 1 }));
	expect_text(pair.server, "unread");
	keep_busy(pair);
	int before = signals_counted;
	send_text(pair.client, "x");
	eventually(signals_counted > before);
}

static void expect_low_water_of_ten(struct pair pair)
{
	send_text(pair.client, "12345");
	assert_int_equal(wait_for_any(IN_POLL, &pair.server, 1, POLLIN, MOMENT_MS), 0);
	send_text(pair.client, "67890");
	assert_int_equal(await_events(pair.server, POLLIN), POLLIN);
	expect_text(pair.server, "1234567890");
}

static void a_low_water_mark_holds_readiness_back(void)
{
	struct pair pair = open_pair();
	set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, 10);
	expect_low_water_of_ten(pair);
}

static void a_listeners_low_water_mark_is_inherited(void)
{
	int listener = new_listener();
	set_option(listener, SOL_SOCKET, SO_RCVLOWAT, 10);
	int client = connect_to(local_address(listener));
	struct pair pair = { client, accept_from(listener) };
	for (int round = 0; round < BUSY_ROUNDS; round++) {
		send_text(pair.client, "1234567890");
		expect_text(pair.server, "1234567890");
		send_text(pair.server, "x");
		expect_text(pair.client, "x");
	}
	expect_low_water_of_ten(pair);
}

static void a_listeners_time_out_is_inherited(void)
{
	int listener = new_listener(), client = new_socket();
	set_timeout(listener, SO_RCVTIMEO, MOMENT_MS);
	struct pair pair = join(client, listener);
	assert_fails(receive_byte(pair.server), EAGAIN);
	send_by_ring(pair.client, "x");
}

static void corked_bytes_keep_their_place(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "one ");
	set_option(pair.client, IPPROTO_TCP, TCP_CORK, 1);
	send_text(pair.client, "two ");
	set_option(pair.client, IPPROTO_TCP, TCP_CORK, 0);
	assert_int_equal(send(pair.client, "three ", 6, MSG_MORE), 6);
	send_text(pair.client, "four");
	expect_text(pair.server, "one two three four");
}

static void a_zero_copy_send_is_acknowledged(void)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "one ");
	set_option(pair.client, SOL_SOCKET, SO_ZEROCOPY, 1);
	assert_int_equal(send(pair.client, "two", 3, MSG_ZEROCOPY), 3);
	expect_text(pair.server, "one two");
	assert_int_equal(await_events(pair.client, 0), POLLERR);
}

static void a_peek_offset_advances(void)
{
	struct pair pair = open_pair();
	char bytes[5] = "";
	send_by_ring(pair.client, "abcd");
	if (setsockopt(pair.server, SOL_SOCKET, SO_PEEK_OFF, &(int){ 0 }, sizeof(int)) < 0)
		skip_for_lack_of("SO_PEEK_OFF for TCP, of Linux 6.9");
	assert_int_equal(recv(pair.server, bytes, 2, MSG_PEEK), 2);
	assert_int_equal(recv(pair.server, bytes + 2, 2, MSG_PEEK), 2);
	assert_string_equal(bytes, "abcd");
}

static void a_dissolved_socket_can_connect_again(void)
{
	struct pair old = open_pair();
	assert_ok(connect(old.client, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)));
	assert_fails(receive_byte(old.server), ECONNRESET);
	int listener = new_listener();
	assert_ok(try_connect(old.client, local_address(listener)));
	keep_busy((struct pair){ old.client, accept_from(listener) });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(urgent_data_keeps_its_mark),
		CASE_WITH(arrivals_raise_sigio, BY_FCNTL),
		CASE_WITH(arrivals_raise_sigio, BY_IOCTL),
		CASE(a_low_water_mark_holds_readiness_back),
		CASE(a_listeners_low_water_mark_is_inherited),
		CASE(a_listeners_time_out_is_inherited),
		CASE(corked_bytes_keep_their_place),
		CASE(a_zero_copy_send_is_acknowledged),
		CASE(a_peek_offset_advances),
		CASE(a_dissolved_socket_can_connect_again),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
