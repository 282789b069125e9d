/* Datagram sockets, before and after they leave kernel UDP, which is their oracle. */
#include "support/suite.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_V4 = 2040, MOST_V6 = 2024, SMALL = 100, BURST = 7 };
enum { FRESH, WARMED_UP };

#define CASES_AT_BOTH_STAGES(function) CASE_WITH(function, FRESH), CASE_WITH(function, WARMED_UP)

static int client_of(int server)
{
	struct address address = local_address(server);
	int client = assert_ok(net.socket(address.any.sa_family, SOCK_DGRAM, 0));
	assert_ok(try_connect(client, address));
	return client;
}

static struct pair open_on(const char *host, int stage)
{
	int server = new_datagram_socket(host);
	struct pair pair = { client_of(server), server };
	if (stage == WARMED_UP)
		warm_up_datagrams(pair);
	return pair;
}

static struct pair open_datagrams(int stage)
{
	return open_on(test_host(), stage);
}

static void pass_datagram(struct pair pair, size_t number, size_t size)
{
	send_datagram(pair.client, number, size);
	assert_int_equal(port_of(expect_datagram(pair.server, number, size)), port_of(local_address(pair.client)));
}

static void expect_size_limit(struct pair pair)
{
	size_t most = local_address(pair.server).any.sa_family == AF_INET ? MOST_V4 : MOST_V6;
	pass_datagram(pair, 1, most);
	if (!on_kernel())
		assert_fails(net.send(pair.client, pattern_at(0), most + 1, 0), EMSGSIZE);
	pass_datagram(pair, 2, 0);
	expect_nothing_to_read(pair.server);
}

static void sizes_run_from_nothing_to_one_packet(int stage)
{
	expect_size_limit(open_datagrams(stage));
}

static void ipv6_has_a_longer_header(int stage)
{
	skip_without_ipv6_loopback();
	expect_size_limit(open_on("::1", stage));
}

/* Over RDMA, some datagrams still go by UDP, and may pass the others or be passed. */
static void expect_burst(int fd, size_t first, size_t sizes[BURST])
{
	for (size_t count = 0; count < BURST; count++) {
		size_t i = on_path("rdma") ? 0 : count;
		if (on_path("rdma")) {
			uint8_t bytes[MOST_V4];
			await_events(fd, POLLIN);
			size_t size = (size_t)assert_ok(net.recv(fd, bytes, sizeof bytes, MSG_PEEK));
			while (i < BURST - 1 && (sizes[i] != size || memcmp(bytes, pattern_at(first + i), size) != 0))
				i++;
		}
		expect_datagram(fd, first + i, sizes[i]);
		sizes[i] = SIZE_MAX; /* it comes only once */
	}
}

static void bounds_and_order_survive_the_move_from_udp(void)
{
	struct pair pair = open_datagrams(FRESH);
	struct random random = random_start(1);
	size_t sizes[BURST];
	for (size_t number = 0; number < (size_t)scaled(300, 30000) * BURST; number += BURST) {
		for (size_t i = 0; i < BURST; i++) {
			send_datagram(pair.client, number + i, sizes[i] = random_size(&random, MOST_V6));
			events_now(pair.server,
			           /* Lets the server answer an invitation while datagrams wait in the kernel. */
			           POLLIN);
		}
		expect_burst(pair.server, number, sizes);
	}
	warm_up_datagrams(pair);
}

static void a_reply_reaches_the_source(int stage)
{
	struct pair pair = open_datagrams(stage);
	for (size_t number = 0; number < 10; number++) {
		send_datagram(pair.client, number, SMALL);
		struct address source = expect_datagram(pair.server, number, SMALL);
		expect_same_address(source, parse_address(test_host(), port_of(local_address(pair.client))));
		send_datagram_to(pair.server, source, number + 1, SMALL);
		expect_same_address(expect_datagram(pair.client, number + 1, SMALL), local_address(pair.server));
	}
}

static void a_peek_keeps_and_a_short_read_truncates(int stage)
{
	struct pair pair = open_datagrams(stage);
	uint8_t bytes[SMALL];
	struct iovec out[] = { { (void *)pattern_at(0), 1 }, { (void *)pattern_at(1), SMALL - 1 } };
	struct iovec in[] = { { bytes, 3 }, { bytes + 3, 7 } };
	struct msghdr message = { .msg_iov = in, .msg_iovlen = COUNT_OF(in) };
	assert_int_equal(net.writev(pair.client, out, COUNT_OF(out)), SMALL);
	assert_int_equal(net.recv(pair.server, bytes, 1, MSG_PEEK | MSG_TRUNC), SMALL);
	assert_int_equal(net.recvmsg(pair.server, &message, 0), 10);
	assert_int_equal(message.msg_flags, MSG_TRUNC);
	check_pattern(bytes, 0, 10);
	expect_nothing_to_read(pair.server);
}

static void a_datagram_ends_a_wait(int kind)
{
	struct pair pair = open_datagrams(FRESH);
	for (int stage = FRESH; stage <= WARMED_UP; stage++) {
		assert_int_equal(events_now(pair.server, POLLIN | POLLOUT), POLLOUT);
		struct task *task = start_input_wait(kind, pair.server);
		send_datagram(pair.client, 1, SMALL);
		assert_int_equal(finish_woken(task), 1);
		expect_datagram(pair.server, 1, SMALL);
		warm_up_datagrams(pair);
	}
}

static void a_receive_can_time_out(int stage)
{
	struct pair pair = open_datagrams(stage);
	set_timeout(pair.server, SO_RCVTIMEO, MOMENT_MS);
	int64_t start = now_ms();
	assert_fails(receive_byte(pair.server), EAGAIN);
	expect_moment_passed(start);
}

static void do_nothing(int signal)
{
	(void)signal;
}

static void any_handler_ends_a_receive(int stage)
{
	skip_on_kernel();
	assert_ok(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART }, NULL));
	struct task *task = start_blocked(receive_byte, open_datagrams(stage).server);
	assert_int_equal(pthread_kill(task->thread, SIGUSR1), 0);
	assert_fails(finish_woken(task), EINTR);
}

static void stream_calls_are_refused(void)
{
	int fd = new_datagram_socket(test_host());
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
	assert_fails(net.send(fd, "x", 1, 0), EDESTADDRREQ);
	assert_fails(net.listen(fd, 1), EOPNOTSUPP);
	assert_fails(net.shutdown(on_kernel() ? fd : client_of(fd), SHUT_RDWR), ENOTCONN);
}

static void the_destination_is_the_last_named_and_filters_nothing(int stage)
{
	skip_on_kernel();
	struct pair pair = open_datagrams(stage);
	int other = new_datagram_socket(test_host());
	send_datagram_to(other, parse_address(test_host(), port_of(local_address(pair.client))), 1, SMALL);
	expect_same_address(expect_datagram(pair.client, 1, SMALL), local_address(other));
	send_datagram_to(pair.client, local_address(other), 2, SMALL);
	expect_datagram(other, 2, SMALL);
	expect_same_address(peer_address(pair.client), local_address(other));
	pass_datagram((struct pair){ pair.client, other }, 3, SMALL);
	expect_nothing_to_read(pair.server);
}

static void udp_packets_carry_the_stock_header(void)
{
	skip_on_kernel();
	int fd = new_datagram_socket(test_host());
	struct address address = local_address(fd);
	bool is_v4 = address.any.sa_family == AF_INET;
	const uint8_t length = is_v4 ? 16 : 28, head[] = { 0x55, 0x55, 0x55, 0x55, is_v4 ? 4 : 6, 0, length, 0 };
	uint8_t packet[2 * SMALL] = { 0 };
	int plain = assert_ok(socket(address.any.sa_family, SOCK_DGRAM, 0));
	assert_ok(connect(plain, &address.any, address.length));
	memcpy(packet, head, sizeof head);
	memcpy(packet + length, pattern_at(1), SMALL);
	/* Dropped: an empty packet, a plain one, and a header that is cut short. */
	assert_ok(send(plain, "", 0, 0));
	assert_ok(send(plain, pattern_at(0), SMALL, 0));
	assert_ok(send(plain, packet, length - 1U, 0));
	assert_ok(send(plain, packet, length + SMALL, 0));
	send_datagram_to(fd, expect_datagram(fd, 1, SMALL), 2, SMALL);
	expect_nothing_to_read(fd);
	/* A receiver on a device first answers with its queue pair. */
	for (ssize_t size = 0; size != length + SMALL;)
		size = assert_ok(recv(plain, packet, sizeof packet, 0));
	assert_memory_equal(packet, head, sizeof head);
	check_pattern(packet + length, 2, SMALL);
}

static void the_kernel_counts_only_what_stays_on_udp(void)
{
	skip_on("rdma", "no device serves a private network");
	enter_private_network();
	struct pair pair = open_on("127.0.0.1", WARMED_UP);
	long before = udp_packets_sent(), count = scaled(1000, 100000);
	assert_true(before > 0);
	for (long i = 0; i < count; i++)
		pass_datagram(pair, (size_t)i, SMALL);
	assert_int_equal(udp_packets_sent() - before, on_path("shm") ? 0 : count);
}

static void a_receiver_without_shm_keeps_its_senders_on_udp(void)
{
	skip_unless_on("shm");
	unsetenv("SHUNT_PATH");
	int server = assert_ok(net.socket(parse_address(test_host(), 0).any.sa_family, SOCK_DGRAM, 0));
	assert_ok(net.setsockopt(server, SOL_SHUNT, SHUNT_SO_ALLOWED_PATHS, "tcp", sizeof "tcp"));
	bind_to(server, test_host());
	struct pair pair = { client_of(server), server };
	for (size_t number = 0; number < 20; number++)
		pass_datagram(pair, number, SMALL);
	assert_string_equal(shunt_text(pair.client, SHUNT_SO_PATH), "udp");
}

/* The library cannot tell a broadcast address from another, but only a socket with SO_BROADCAST can send to one. */
static void a_broadcaster_stays_on_udp(void)
{
	skip_unless_on("shm");
	struct pair pair = open_on("127.0.0.1", FRESH);
	set_option(pair.client, SOL_SOCKET, SO_BROADCAST, 1);
	for (size_t number = 0; number < 20; number++)
		pass_datagram(pair, number, SMALL);
	assert_string_equal(shunt_text(pair.client, SHUNT_SO_PATH), "udp");
}

static void overflow_drops_and_never_blocks(void)
{
	enum { COUNT = BEYOND_BUFFERS / KIB };
	struct pair pair = open_datagrams(WARMED_UP);
	for (size_t number = 0; number < COUNT; number++)
		send_datagram(pair.client, number, KIB);
	size_t kept = 0;
	for (uint8_t bytes[KIB]; wait_for_any(IN_POLL, &pair.server, 1, POLLIN, MOMENT_MS) > 0; kept++) {
		assert_int_equal(net.recv(pair.server, bytes, sizeof bytes, 0), KIB);
		if (on_path("shm"))
			check_pattern(bytes, kept, KIB);
	}
	assert_in_range(kept, on_path("shm") ? 400 : 1, on_path("shm") ? 512 : COUNT);
	pass_datagram(pair, 0, SMALL);
}

static void senders_beyond_the_rings_are_still_heard(void)
{
	enum { RINGS = 256, SENDERS = RINGS + 4 };
	skip_unless_on("shm");
	limit_descriptors(4096);
	int server = new_datagram_socket(test_host());
	for (int i = 0; i < SENDERS; i++) {
		struct pair pair = { client_of(server), server };
		if (i < RINGS)
			warm_up_datagrams(pair);
		for (size_t number = 0; number < 4; number++)
			pass_datagram(pair, number, SMALL);
		assert_int_equal(datagrams_on_path(pair.client), i < RINGS);
	}
}

static void what_was_sent_outlives_its_sender(int stage)
{
	struct pair pair = open_datagrams(stage);
	send_datagram(pair.client, 1, SMALL);
	assert_ok(net.close(pair.client));
	expect_datagram(pair.server, 1, SMALL);
	expect_nothing_to_read(pair.server);
}

static bool is_delivered(struct pair pair)
{
	net.send(pair.client, "x", 1, 0);
	return net.recv(pair.server, &(char){ 0 }, 1, MSG_DONTWAIT) == 1;
}

static void a_sender_finds_the_ports_next_owner(void)
{
	struct pair pair = open_datagrams(WARMED_UP);
	struct address address = local_address(pair.server);
	assert_ok(net.close(pair.server));
	pair.server = assert_ok(net.socket(address.any.sa_family, SOCK_DGRAM, 0));
	assert_ok(net.bind(pair.server, &address.any, address.length));
	eventually(is_delivered(pair) && datagrams_on_path(pair.client));
}

static void a_forked_child_starts_again_on_udp(void)
{
	struct pair pair = open_datagrams(WARMED_UP);
	pid_t child = fork_child();
	if (child == 0) {
		if (!on_kernel())
			assert_string_equal(shunt_text(pair.client, SHUNT_SO_PATH), "udp");
		send_datagram(pair.client, 1, SMALL);
		close_pair(pair);
		exit_child();
	}
	expect_success(child);
	expect_datagram(pair.server, 1, SMALL);
	pass_datagram(pair, 2, SMALL);
	assert_true(datagrams_on_path(pair.client));
}

static void closing_gives_everything_back(void)
{
	/* The service thread keeps its descriptors, and so does a thread that has once slept in a poll. */
	struct pair first = open_datagrams(WARMED_UP);
	assert_int_equal(wait_for_any(IN_POLL, &first.server, 1, POLLIN, MOMENT_MS), 0);
	close_pair(first);
	int descriptors = open_descriptors();
	for (int round = 0; round < scaled(20, 1000); round++)
		close_pair(open_datagrams(WARMED_UP));
	eventually(open_descriptors() <= descriptors && ring_mappings() == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_AT_BOTH_STAGES(sizes_run_from_nothing_to_one_packet),
		CASES_AT_BOTH_STAGES(ipv6_has_a_longer_header),
		CASE(bounds_and_order_survive_the_move_from_udp),
		CASES_AT_BOTH_STAGES(a_reply_reaches_the_source),
		CASES_AT_BOTH_STAGES(a_peek_keeps_and_a_short_read_truncates),
		CASES_IN_EVERY_WAIT(a_datagram_ends_a_wait),
		CASES_AT_BOTH_STAGES(a_receive_can_time_out),
		CASES_AT_BOTH_STAGES(any_handler_ends_a_receive),
		CASE(stream_calls_are_refused),
		CASES_AT_BOTH_STAGES(the_destination_is_the_last_named_and_filters_nothing),
		CASE(udp_packets_carry_the_stock_header),
		CASE(the_kernel_counts_only_what_stays_on_udp),
		CASE(a_receiver_without_shm_keeps_its_senders_on_udp),
		CASE(a_broadcaster_stays_on_udp),
		CASE(overflow_drops_and_never_blocks),
		CASE(senders_beyond_the_rings_are_still_heard),
		CASES_AT_BOTH_STAGES(what_was_sent_outlives_its_sender),
		CASE(a_sender_finds_the_ports_next_owner),
		CASE(a_forked_child_starts_again_on_udp),
		CASE(closing_gives_everything_back),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
