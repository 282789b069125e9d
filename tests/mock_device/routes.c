/* The routes of datagram sockets, and the connection manager's ids that resolve them. */
#include "support/suite.h"

#include "mock_device/protocol.h"

enum { SIZE = 100, ROUNDS = 20 };

static struct pair open_from(const char *host)
{
	struct pair pair = { new_datagram_socket(host), new_datagram_socket(test_host()) };
	assert_ok(try_connect(pair.client, local_address(pair.server)));
	return pair;
}

/* The client's route is resolved, and the server's never is. */
static struct pair open_with_one_route(void)
{
	struct pair pair = open_from(SILENT_ADDRESS);
	warm_up_datagrams(pair);
	eventually(mock_open_ids() == 1);
	return pair;
}

static void datagrams_stay_on_udp_until_there_is_a_route(void)
{
	struct pair pair = open_with_one_route();
	for (size_t number = 0; number < ROUNDS; number++) {
		send_datagram_to(pair.server, local_address(pair.client), number, SIZE);
		expect_datagram(pair.client, number, SIZE);
		expect_nothing_to_read(pair.server);
		assert_string_equal(shunt_text(pair.server, SHUNT_SO_PATH), "udp");
	}
}

static void closing_ends_the_search_for_a_route(void)
{
	close_pair(open_with_one_route());
	eventually(mock_open_ids() == 0);
}

static void a_child_leaves_the_search_to_its_parent(void)
{
	struct pair pair = open_with_one_route();
	pid_t child = fork_child();
	if (child == 0) {
		close_pair(pair);
		exit_child();
	}
	expect_success(child);
	close_pair(pair);
	eventually(mock_open_ids() == 0);
}

/* Sends a packet that names a queue pair, and returns whether the server replied with its own. */
static bool offer_is_answered(int plain, int server)
{
	uint8_t header[16] = { 0x55, 0x55, 0x55, 0x55, 4, 0, sizeof header, 0, 0, 0, 0, 1 };
	assert_ok(send(plain, header, sizeof header, 0));
	expect_datagram(server, 0, 0);
	return recv(plain, header, sizeof header, MSG_DONTWAIT) > 0;
}

static void a_peer_with_no_route_gets_no_more_offers(void)
{
	warm_up_datagrams(open_from(test_host()));
	int server = new_datagram_socket(test_host()), plain = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	struct address off_device = parse_address("198.51.100.1", 0), to = local_address(server);
	assert_ok(bind(plain, &off_device.any, off_device.length));
	assert_ok(connect(plain, &to.any, to.length));
	eventually(!offer_is_answered(plain, server));
	eventually(mock_open_ids() == 0);
}

/* After setuid, the kernel would refuse to destroy one. */
static void an_open_socket_keeps_no_id(void)
{
	warm_up_datagrams(open_from(test_host()));
	eventually(mock_open_ids() == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(datagrams_stay_on_udp_until_there_is_a_route),
		CASE(closing_ends_the_search_for_a_route),
		CASE(a_child_leaves_the_search_to_its_parent),
		CASE(a_peer_with_no_route_gets_no_more_offers),
		CASE(an_open_socket_keeps_no_id),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
