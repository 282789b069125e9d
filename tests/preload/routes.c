/* Every way to reach this host leads to the ring, with the addresses that TCP gives. */
#include "preload/harness/suite.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>

static int socket_for(const char *host)
{
	return assert_ok(socket(parse_address(host, 0).any.sa_family, SOCK_STREAM, 0));
}

static void expect_upgrade(struct pair pair)
{
	struct address client = local_address(pair.client), server = peer_address(pair.client);
	warm_up(pair);
	expect_working(pair);
	expect_on_ring(pair.client);
	expect_same_address(local_address(pair.client), client);
	expect_same_address(peer_address(pair.client), server);
	assert_int_equal(port_of(peer_address(pair.server)), port_of(client));
}

static void expect_upgrade_between(const char *listening, const char *dialled)
{
	int listener = socket_for(listening);
	if (strchr(listening, ':'))
		set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	int port = port_of(bind_to(listener, listening));
	assert_ok(listen(listener, 1));
	int client = connect_to(parse_address(dialled, port));
	expect_upgrade((struct pair){ client, accept_from(listener) });
}

static void ipv4(void)
{
	expect_upgrade_between("127.0.0.1", "127.0.0.1");
	expect_upgrade_between("127.0.0.2", "127.0.0.2");
}

static void ipv6(void)
{
	skip_without_ipv6_loopback();
	expect_upgrade_between("::1", "::1");
}

static void ipv4_mapped_at_either_end(void)
{
	skip_without_ipv6_loopback();
	expect_upgrade_between("::ffff:127.0.0.1", "127.0.0.1");
	expect_upgrade_between("127.0.0.1", "::ffff:127.0.0.1");
	expect_upgrade_between("::ffff:127.0.0.1", "::ffff:127.0.0.1");
}

static void wildcards(void)
{
	skip_without_ipv6_loopback();
	expect_upgrade_between("0.0.0.0", "0.0.0.0");
	expect_upgrade_between("::", "127.0.0.1");
	expect_upgrade_between("::", "::1");
}

static bool name_own_address(const struct ifaddrs *entry, int family, char text[INET6_ADDRSTRLEN])
{
	if (!entry->ifa_addr || entry->ifa_addr->sa_family != family)
		return false;
	if ((entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
		return false;
	if (family == AF_INET)
		return inet_ntop(family, &((struct sockaddr_in *)entry->ifa_addr)->sin_addr, text, INET6_ADDRSTRLEN);
	const struct in6_addr *address = &((struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr;
	return !IN6_IS_ADDR_LINKLOCAL(address) && inet_ntop(family, address, text, INET6_ADDRSTRLEN);
}

static void the_hosts_own_address(int family)
{
	char host[INET6_ADDRSTRLEN];
	struct ifaddrs *all, *entry;
	assert_ok(getifaddrs(&all));
	for (entry = all; entry && !name_own_address(entry, family, host);)
		entry = entry->ifa_next;
	if (!entry)
		skip_for_lack_of("an address other than loopback");
	freeifaddrs(all);
	expect_upgrade_between(host, host);
}

static void sockets_made_nonblocking_from_the_start(void)
{
	int listener = new_listener(), flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
	struct address address = local_address(listener);
	int client = assert_ok(socket(address.any.sa_family, SOCK_STREAM | flags, IPPROTO_TCP));
	assert_fails(try_connect(client, address), EINPROGRESS);
	int server = assert_ok(accept4(listener, NULL, NULL, flags));
	assert_int_equal(finish_connecting(client), 0);
	warm_up((struct pair){ client, server });
	assert_fails(receive_byte(client), EAGAIN);
	assert_fails(receive_byte(server), EAGAIN);
	send_by_ring(client, "x");
}

static void a_socket_connected_to_itself_hears_itself(void)
{
	int fd = new_socket();
	assert_ok(try_connect(fd, bind_to(fd, test_host())));
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	ping(fd, 300);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(ipv4),
		CASE(ipv6),
		CASE(ipv4_mapped_at_either_end),
		CASE(wildcards),
		CASE_WITH(the_hosts_own_address, AF_INET),
		CASE_WITH(the_hosts_own_address, AF_INET6),
		CASE(sockets_made_nonblocking_from_the_start),
		CASE(a_socket_connected_to_itself_hears_itself),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
