/* rdma_getaddrinfo, with or without a device. */
#include "support/suite.h"

#include <netdb.h>
#include <stdio.h>

static struct rdma_addrinfo *resolve(const char *host, int port, struct rdma_addrinfo hints)
{
	struct rdma_addrinfo *result;
	char service[sizeof "65535"];
	snprintf(service, sizeof service, "%d", port);
	hints.ai_port_space = RDMA_PS_TCP;
	assert_int_equal(rdma_getaddrinfo(host, service, &hints, &result), 0);
	assert_int_equal(result->ai_port_space, RDMA_PS_TCP);
	assert_int_equal(result->ai_qp_type, IBV_QPT_RC);
	return result;
}

static void expect_address(const struct sockaddr *actual, socklen_t length, struct address expected)
{
	assert_int_equal(length, expected.length);
	assert_memory_equal(actual, &expected.any, length);
}

static void the_results_serve_to_bind_and_connect(void)
{
	struct rdma_addrinfo *local = resolve(test_host(), 0, (struct rdma_addrinfo){ .ai_flags = RAI_PASSIVE });
	int listener = assert_ok(net.socket(local->ai_family, SOCK_STREAM, 0));
	assert_ok(net.bind(listener, local->ai_src_addr, local->ai_src_len));
	assert_ok(net.listen(listener, 1));
	struct rdma_addrinfo *remote =
		resolve(test_host(), port_of(local_address(listener)), (struct rdma_addrinfo){ 0 });
	int client = assert_ok(net.socket(remote->ai_family, SOCK_STREAM, 0));
	assert_ok(net.connect(client, remote->ai_dst_addr, remote->ai_dst_len));
	expect_working((struct pair){ client, accept_from(listener) });
	rdma_freeaddrinfo(local);
	rdma_freeaddrinfo(remote);
}

static void passive_without_a_host_is_the_wildcard(int family)
{
	struct rdma_addrinfo *result =
		resolve(NULL, 7471, (struct rdma_addrinfo){ .ai_flags = RAI_PASSIVE, .ai_family = family });
	assert_true(result->ai_flags & RAI_PASSIVE);
	assert_int_equal(result->ai_family, family);
	assert_int_equal(result->ai_dst_len, 0);
	expect_address(result->ai_src_addr, result->ai_src_len,
	               parse_address(family == AF_INET ? "0.0.0.0" : "::", 7471));
	rdma_freeaddrinfo(result);
}

static void a_name_is_looked_up(void)
{
	struct rdma_addrinfo *result = resolve("localhost", 7471, (struct rdma_addrinfo){ .ai_family = AF_INET });
	expect_address(result->ai_dst_addr, result->ai_dst_len, parse_address("127.0.0.1", 7471));
	rdma_freeaddrinfo(result);
}

static void hints_are_optional(void)
{
	struct rdma_addrinfo *result;
	assert_int_equal(rdma_getaddrinfo("::1", "7471", NULL, &result), 0);
	assert_int_equal(result->ai_family, AF_INET6);
	expect_address(result->ai_dst_addr, result->ai_dst_len, parse_address("::1", 7471));
	rdma_freeaddrinfo(result);
}

static void addresses_in_the_hints_are_copied(void)
{
	struct address from = parse_address("127.0.0.1", 1), to = parse_address("127.0.0.2", 2);
	struct rdma_addrinfo *result, hints = {
		.ai_family = AF_INET,
		.ai_src_addr = &from.any,
		.ai_src_len = from.length,
		.ai_dst_addr = &to.any,
		.ai_dst_len = to.length,
	};
	assert_int_equal(rdma_getaddrinfo(NULL, NULL, &hints, &result), 0);
	assert_ptr_not_equal(result->ai_dst_addr, &to.any);
	expect_address(result->ai_src_addr, result->ai_src_len, from);
	expect_address(result->ai_dst_addr, result->ai_dst_len, to);
	rdma_freeaddrinfo(result);
}

static void failures_are_reported(void)
{
	struct rdma_addrinfo *result = NULL, numeric = { .ai_flags = RAI_NUMERICHOST };
	assert_int_equal(rdma_getaddrinfo("localhost", "7471", &numeric, &result), EAI_NONAME);
	assert_fails(rdma_getaddrinfo(NULL, NULL, NULL, &result), EINVAL);
	assert_null(result);
	rdma_freeaddrinfo(NULL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(the_results_serve_to_bind_and_connect),
		CASE_WITH(passive_without_a_host_is_the_wildcard, AF_INET),
		CASE_WITH(passive_without_a_host_is_the_wildcard, AF_INET6),
		CASE(a_name_is_looked_up),
		CASE(hints_are_optional),
		CASE(addresses_in_the_hints_are_copied),
		CASE(failures_are_reported),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
