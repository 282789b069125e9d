/* Addresses and ports behave as in TCP, and share the kernel's TCP port space. */
#include "support/suite.h"

#include <string.h>

static void both_ends_agree_on_the_addresses(void)
{
	int listener = new_listener(), client = new_socket();
	struct address source = bind_to(client, test_host()), reported = { .length = sizeof reported.v6 };
	assert_ok(try_connect(client, local_address(listener)));
	int server = assert_ok(net.accept(listener, &reported.any, &reported.length));
	expect_on_path(server);
	expect_same_address(reported, source);
	expect_same_address(local_address(client), source);
	expect_same_address(peer_address(server), source);
	expect_same_address(peer_address(client), local_address(listener));
	expect_same_address(local_address(server), local_address(listener));
}

static void accept_truncates_to_the_room_given(void)
{
	int listener = new_listener(), client = connect_to(local_address(listener));
	struct address whole = local_address(client), cut = { .length = 4 }, expected = { .length = whole.length };
	memcpy(&expected.any, &whole.any, cut.length);
	assert_ok(net.accept(listener, &cut.any, &cut.length));
	expect_same_address(cut, expected);
}

static void a_port_in_use_is_refused(void)
{
	struct address ours = local_address(new_listener()), kernels;
	assert_fails(net.bind(new_socket(), &ours.any, ours.length), EADDRINUSE);
	plain_listener(&kernels);
	assert_fails(net.bind(new_socket(), &kernels.any, kernels.length), EADDRINUSE);
}

static int reusing_socket(void)
{
	int fd = new_socket();
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	return fd;
}

static void reuseaddr_lets_a_server_restart_at_once(void)
{
	int listener = start_listening(reusing_socket());
	struct address address = local_address(listener);
	struct pair old = join(new_socket(), listener);
	assert_ok(net.close(listener));
	assert_fails(net.bind(new_socket(), &address.any, address.length), EADDRINUSE);
	listener = reusing_socket();
	assert_ok(net.bind(listener, &address.any, address.length));
	assert_ok(net.listen(listener, 1));
	expect_working(join(new_socket(), listener));
	expect_working(old);
}

static int ipv6_listener(const char *host, int v6_only)
{
	skip_without_ipv6_loopback();
	int listener = assert_ok(net.socket(AF_INET6, SOCK_STREAM, IPPROTO_TCP));
	set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, v6_only);
	assert_int_equal(get_option(listener, IPPROTO_IPV6, IPV6_V6ONLY), v6_only);
	bind_to(listener, host);
	assert_ok(net.listen(listener, 1));
	return listener;
}

static void ipv6_connects(void)
{
	int listener = ipv6_listener("::1", 1), client = connect_to(local_address(listener));
	struct pair pair = { client, accept_from(listener) };
	expect_same_address(peer_address(pair.server), local_address(client));
	expect_working(pair);
}

static void a_dual_stack_listener_takes_ipv4(void)
{
	int listener = ipv6_listener("::", 0);
	int client = connect_to(parse_address("127.0.0.1", port_of(local_address(listener))));
	struct pair pair = { client, accept_from(listener) };
	expect_same_address(peer_address(pair.server),
	                    parse_address("::ffff:127.0.0.1", port_of(local_address(client))));
	expect_working(pair);
}

static void v6only_shuts_out_ipv4(void)
{
	skip_without_ipv6_loopback();
	struct address v4, v6;
	int listener = assert_ok(net.socket(AF_INET6, SOCK_STREAM, 0)), tries = 0;
	set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1);
	/* Holding the IPv4 port keeps other programs off it, and only a V6ONLY socket can share the number. Another
	 * program may have that number for IPv6. */
	do {
		assert_in_range(++tries, 1, 20);
		v4 = bind_to(assert_ok(net.socket(AF_INET, SOCK_STREAM, 0)), "127.0.0.1");
		v6 = parse_address("::", port_of(v4));
	} while (net.bind(listener, &v6.any, v6.length) != 0);
	assert_ok(net.listen(listener, 1));
	assert_fails(try_connect(net.socket(AF_INET, SOCK_STREAM, 0), v4), ECONNREFUSED);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(both_ends_agree_on_the_addresses),
		CASE(accept_truncates_to_the_room_given),
		CASE(a_port_in_use_is_refused),
		CASE(reuseaddr_lets_a_server_restart_at_once),
		CASE(ipv6_connects),
		CASE(a_dual_stack_listener_takes_ipv4),
		CASE(v6only_shuts_out_ipv4),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
