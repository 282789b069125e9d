/* Socket options: what they read back, what they do, and what accept passes on. */
#include "support/suite.h"

#include <infiniband/sa.h>
#include <linux/tcp.h>

static const struct {
	int level, name, set, read;
} kept[] = {
	{ SOL_SOCKET, SO_SNDBUF, 50000, 100000 }, { SOL_SOCKET, SO_RCVBUF, 60000, 120000 },
	{ SOL_SOCKET, SO_REUSEADDR, 7, 1 },       { SOL_SOCKET, SO_KEEPALIVE, 1, 1 },
	{ SOL_SOCKET, SO_OOBINLINE, 1, 1 },       { IPPROTO_TCP, TCP_NODELAY, 1, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 77, 77 },    { IPPROTO_IP, IP_TOS, 0x20, 0x20 },
	{ SOL_RDMA, RDMA_SQSIZE, 100, 100 },      { SOL_RDMA, RDMA_RQSIZE, 200, 200 },
	{ SOL_RDMA, RDMA_INLINE, 0, 0 },          { SOL_RDMA, RDMA_IOMAPSIZE, 300, 256 },
};

static bool applies(size_t i)
{
	return kept[i].level != SOL_RDMA || !on_kernel();
}

static int set_all(int fd)
{
	for (size_t i = 0; i < COUNT_OF(kept); i++)
		if (applies(i))
			set_option(fd, kept[i].level, kept[i].name, kept[i].set);
	return fd;
}

static bool reads_back(int fd, size_t i)
{
	int value = get_option(fd, kept[i].level, kept[i].name);
	/* A device may grant more than it was asked for. */
	bool is_granted = on_path("rdma") && kept[i].level == SOL_RDMA && kept[i].name == RDMA_INLINE;
	return is_granted ? value >= kept[i].read : value == kept[i].read;
}

static void expect_all(int fd)
{
	for (size_t i = 0; i < COUNT_OF(kept); i++)
		if (applies(i) && !reads_back(fd, i))
			fail_msg("option %d at level %d does not read back as %d", kept[i].name, kept[i].level,
			         kept[i].read);
}

static int try_option(int fd, int level, int name, int value)
{
	return net.setsockopt(fd, level, name, &value, sizeof value);
}

static int kernel_option(int fd, int level, int name)
{
	int value;
	assert_ok(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof value }));
	return value;
}

static void flags_start_off(void)
{
	int fd = new_socket();
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_REUSEADDR), 0);
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 0);
	assert_int_equal(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
	assert_int_equal(get_option(fd, IPPROTO_TCP, TCP_NODELAY), 0);
}

static void options_survive_connect(void)
{
	int client = set_all(new_socket());
	expect_all(client);
	expect_working(join(client, new_listener()));
	expect_all(client);
}

enum { BEFORE_LISTEN, AFTER_LISTEN };

static void accept_passes_options_on(int when)
{
	int listener = when == BEFORE_LISTEN ? start_listening(set_all(new_socket())) : set_all(new_listener());
	int client = connect_to(local_address(listener)), server = assert_ok(accept_one(listener));
	expect_on_path(server);
	expect_all(server);
	expect_working((struct pair){ client, server });
}

static void options_are_passed_on_as_they_were_at_the_request(void)
{
	int listener = set_all(new_listener());
	connect_to(local_address(listener));
	await_events(listener, POLLIN);
	set_option(listener, SOL_SOCKET, SO_SNDBUF, 70000);
	set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 0);
	if (!on_kernel())
		set_option(listener, SOL_RDMA, RDMA_SQSIZE, 300);
	expect_all(accept_from(listener));
	assert_int_equal(get_option(join(new_socket(), listener).server, SOL_SOCKET, SO_SNDBUF), 140000);
}

static void time_outs_read_back_and_are_passed_on(int name)
{
	struct timeval limit = { .tv_usec = 1000000 };
	int listener = new_listener();
	assert_fails(net.setsockopt(listener, SOL_SOCKET, name, &limit, sizeof limit), EDOM);
	set_timeout(listener, name, 90500);
	int server = join(new_socket(), listener).server;
	assert_ok(net.getsockopt(server, SOL_SOCKET, name, &limit, &(socklen_t){ sizeof limit }));
	assert_int_equal(limit.tv_sec, 90);
	assert_int_equal(limit.tv_usec, 500000);
}

static void buffer_sizes_bound_what_is_in_flight(void)
{
	skip_on("preload", "its ring has one size");
	assert_true(2 * fill(open_sized_pair(8 * KIB).client) < fill(open_sized_pair(200 * KIB).client));
}

static void a_device_takes_no_more_than_the_receive_buffer(void)
{
	enum { SIZE = 64 * KIB };
	skip_unless_on("rdma");
	struct pair pair = open_sized_pair(SIZE);
	size_t taken = fill(pair.client);
	assert_in_range(taken, SIZE, get_option(pair.server, SOL_SOCKET, SO_RCVBUF));
	expect_pattern(pair.server, 0, taken);
}

static void buffer_sizes_are_fixed_once_connected(int name)
{
	skip_on_kernel();
	struct pair pair = open_sized_pair(50000);
	set_option(pair.client, SOL_SOCKET, name, 90000);
	assert_int_equal(get_option(pair.client, SOL_SOCKET, name), 100000);
}

static void tos_reaches_the_kernel(void)
{
	struct pair pair = join(set_all(new_socket()), set_all(new_listener()));
	assert_int_equal(kernel_option(pair.client, IPPROTO_IP, IP_TOS), 0x20);
	assert_int_equal(kernel_option(pair.server, IPPROTO_IP, IP_TOS), 0x20);
}

static unsigned segments_received(int fd)
{
	struct tcp_info info;
	assert_ok(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }));
	return info.tcpi_segs_in;
}

static void keepalive_sends_probes(void)
{
	struct pair pair = open_pair();
	set_option(pair.client, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(pair.client, IPPROTO_TCP, TCP_KEEPIDLE, 1);
	assert_int_equal(kernel_option(pair.client, SOL_SOCKET, SO_KEEPALIVE), 1);
	assert_int_equal(kernel_option(pair.client, IPPROTO_TCP, TCP_KEEPIDLE), 1);
	sleep_ms(500); /* for any delayed acknowledgement, which would pass for a probe */
	unsigned before = segments_received(pair.server);
	set_option(pair.client, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	eventually(segments_received(pair.server) > before);
	assert_int_equal(events_now(pair.server, POLLIN), 0);
	expect_working(pair);
}

static void bad_values_are_refused(void)
{
	int fd = new_socket();
	assert_fails(try_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 0), EINVAL);
	assert_fails(net.setsockopt(fd, SOL_SOCKET, SO_SNDBUF, "", 1), EINVAL);
	assert_fails(net.setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, "", 1), EINVAL);
}

static void unknown_options_are_not_supported(int level)
{
	enum { UNKNOWN = 9999 };
	int fd = new_socket(), value, error = on_kernel() ? ENOPROTOOPT : ENOTSUP;
	if (level == SOL_RDMA || level == SOL_SHUNT)
		skip_on_kernel();
	assert_fails(try_option(fd, level, UNKNOWN, 1), error);
	assert_fails(net.getsockopt(fd, level, UNKNOWN, &value, &(socklen_t){ sizeof value }), error);
}

static void rdma_options_have_defaults_and_limits(void)
{
	skip_on_kernel();
	int fd = new_socket();
	assert_int_equal(get_option(fd, SOL_RDMA, RDMA_SQSIZE), 384);
	assert_int_equal(get_option(fd, SOL_RDMA, RDMA_RQSIZE), 384);
	assert_int_equal(get_option(fd, SOL_RDMA, RDMA_INLINE), 64);
	set_option(fd, SOL_RDMA, RDMA_SQSIZE, 1000000);
	assert_int_equal(get_option(fd, SOL_RDMA, RDMA_SQSIZE), 65534);
	set_option(fd, SOL_RDMA, RDMA_RQSIZE, 1);
	expect_working(join(fd, new_listener()));
	assert_int_equal(get_option(fd, SOL_RDMA, RDMA_RQSIZE), 16);
}

static void rdma_options_are_fixed_once_connected(int name)
{
	skip_on_kernel();
	struct pair pair = open_pair();
	assert_fails(try_option(pair.client, SOL_RDMA, name, 32), EINVAL);
	assert_fails(try_option(pair.server, SOL_RDMA, name, 32), EINVAL);
}

static void a_route_does_not_get_in_the_way(void)
{
	skip_on_kernel();
	struct ibv_path_data route = { .flags = IBV_PATH_FLAG_PRIMARY };
	int client = new_socket();
	assert_ok(net.setsockopt(client, SOL_RDMA, RDMA_ROUTE, &route, sizeof route));
	expect_working(join(client, new_listener()));
	socklen_t length = sizeof route;
	assert_ok(net.getsockopt(client, SOL_RDMA, RDMA_ROUTE, &route, &length));
	assert_true(length == 0 || length == sizeof route);
	assert_fails(net.setsockopt(client, SOL_RDMA, RDMA_ROUTE, &route, sizeof route), EINVAL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(flags_start_off),
		CASE(options_survive_connect),
		CASE_WITH(accept_passes_options_on, BEFORE_LISTEN),
		CASE_WITH(accept_passes_options_on, AFTER_LISTEN),
		CASE(options_are_passed_on_as_they_were_at_the_request),
		CASE_WITH(time_outs_read_back_and_are_passed_on, SO_RCVTIMEO),
		CASE_WITH(time_outs_read_back_and_are_passed_on, SO_SNDTIMEO),
		CASE(buffer_sizes_bound_what_is_in_flight),
		CASE(a_device_takes_no_more_than_the_receive_buffer),
		CASE_WITH(buffer_sizes_are_fixed_once_connected, SO_SNDBUF),
		CASE_WITH(buffer_sizes_are_fixed_once_connected, SO_RCVBUF),
		CASE(tos_reaches_the_kernel),
		CASE(keepalive_sends_probes),
		CASE(bad_values_are_refused),
		CASE_WITH(unknown_options_are_not_supported, SOL_SOCKET),
		CASE_WITH(unknown_options_are_not_supported, IPPROTO_TCP),
		CASE_WITH(unknown_options_are_not_supported, SOL_RDMA),
		CASE_WITH(unknown_options_are_not_supported, SOL_SHUNT),
		CASE(rdma_options_have_defaults_and_limits),
		CASE_WITH(rdma_options_are_fixed_once_connected, RDMA_SQSIZE),
		CASE_WITH(rdma_options_are_fixed_once_connected, RDMA_RQSIZE),
		CASE_WITH(rdma_options_are_fixed_once_connected, RDMA_INLINE),
		CASE_WITH(rdma_options_are_fixed_once_connected, RDMA_IOMAPSIZE),
		CASE(a_route_does_not_get_in_the_way),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
