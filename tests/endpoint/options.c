/* Options: their defaults, whom they belong to, and the choice of path. */
#include "endpoint/harness/suite.h"

#include <stdlib.h>

enum { LONG_US = 1000000000 };

static uint64_t option_of(shunt_endpoint *endpoint, shunt_connection *connection, enum shunt_option option)
{
	uint64_t value;
	assert_gives(shunt_get_option(endpoint, connection, option, &value), 0);
	return value;
}

static unsigned bit_of_test_path(void)
{
	return on_path("shm") ? SHUNT_PATH_SHM : on_path("tcp") ? SHUNT_PATH_TCP : SHUNT_PATH_RDMA;
}

static void defaults_are_as_documented(void)
{
	shunt_endpoint *endpoint = open_endpoint();
	assert_int_equal(option_of(endpoint, NULL, SHUNT_TIMEOUT_US), 0);
	assert_int_equal(option_of(endpoint, NULL, SHUNT_KEEPALIVE_US), 0);
	assert_int_equal(option_of(endpoint, NULL, SHUNT_PENDING_MAX), 4096);
	assert_int_equal(option_of(endpoint, NULL, SHUNT_HELD_MAX), 4096);
}

static void a_connection_starts_with_its_endpoints_value(int option)
{
	struct ends earlier = open_ends(ORDERED);
	shunt_endpoint *endpoint = earlier.client.endpoint;
	set_endpoint_option(endpoint, option, LONG_US);
	assert_int_equal(option_of(endpoint, earlier.client.connection, option),
	                 option == SHUNT_KEEPALIVE_US ? LONG_US : 0);
	struct end dialled = join_endpoints(endpoint, earlier.server.endpoint, ORDERED).client;
	struct end accepted = join_endpoints(earlier.server.endpoint, endpoint, ORDERED).server;
	assert_int_equal(option_of(endpoint, dialled.connection, option), LONG_US);
	set_end_option(dialled, option, LONG_US + 1);
	assert_int_equal(option_of(endpoint, dialled.connection, option), LONG_US + 1);
	assert_int_equal(option_of(endpoint, accepted.connection, option), LONG_US);
	assert_int_equal(option_of(endpoint, NULL, option), LONG_US);
}

static void the_longest_times_do_not_wrap(void)
{
	struct ends ends = open_ends(ORDERED);
	for (int option = SHUNT_TIMEOUT_US; option <= SHUNT_KEEPALIVE_US; option++) {
		uint64_t longest = UINT64_MAX;
		while (shunt_set_option(ends.client.endpoint, ends.client.connection, option, longest) == -EINVAL)
			longest /= 2;
		assert_true(longest > LONG_US);
	}
	send_until_refused(ends.client, SHUNT_MESSAGE_MAX, SHUNT_QUIET);
	expect_no_event(ends.client.endpoint);
}

static void wrong_options_are_invalid(void)
{
	enum { UNKNOWN = 9999 };
	struct end end = open_ends(ORDERED).client;
	uint64_t value;
	assert_gives(shunt_set_option(end.endpoint, NULL, (enum shunt_option)UNKNOWN, 1), -EINVAL);
	assert_gives(shunt_get_option(end.endpoint, NULL, (enum shunt_option)UNKNOWN, &value), -EINVAL);
	for (int option = SHUNT_PENDING_MAX; option <= SHUNT_PATHS; option++) {
		assert_gives(shunt_set_option(end.endpoint, end.connection, option, 1), -EINVAL);
		assert_gives(shunt_set_option(end.endpoint, NULL, option, 0), -EINVAL);
	}
}

static void an_option_of_the_device_keeps_to_its_range(int option)
{
	uint64_t most = option == SHUNT_TYPE_OF_SERVICE ? UINT8_MAX : 1;
	shunt_endpoint *endpoint = open_endpoint();
	assert_int_equal(option_of(endpoint, NULL, option), 0);
	set_endpoint_option(endpoint, option, most);
	assert_gives(shunt_set_option(endpoint, NULL, option, most + 1), -EINVAL);
	assert_gives(shunt_set_option(endpoint, NULL, option, UINT64_C(1) << 32), -EINVAL);
	assert_int_equal(option_of(endpoint, NULL, option), most);
	struct ends ends = join_endpoints(endpoint, open_endpoint(), ORDERED);
	expect_talking(ends);
	expect_talking(join_endpoints(ends.server.endpoint, endpoint, ORDERED));
	assert_gives(shunt_set_option(endpoint, ends.client.connection, option, 1), -EINVAL);
	set_endpoint_option(endpoint, option, 0);
	assert_int_equal(option_of(endpoint, NULL, option), 0);
}

static void either_end_can_narrow_the_paths(void)
{
	unsetenv("SHUNT_PATH");
	shunt_endpoint *narrow = open_endpoint(), *wide = open_endpoint();
	set_endpoint_option(narrow, SHUNT_PATHS, bit_of_test_path());
	assert_int_equal(option_of(narrow, NULL, SHUNT_PATHS), bit_of_test_path());
	expect_talking(join_endpoints(narrow, wide, ORDERED));
	expect_talking(join_endpoints(wide, narrow, ORDERED));
}

static void the_paths_cannot_be_widened(void)
{
	shunt_endpoint *client = open_endpoint(), *server = open_endpoint();
	set_endpoint_option(client, SHUNT_PATHS, SHUNT_PATH_SHM | SHUNT_PATH_RDMA | SHUNT_PATH_TCP);
	set_endpoint_option(server, SHUNT_PATHS, SHUNT_PATH_SHM | SHUNT_PATH_RDMA | SHUNT_PATH_TCP);
	expect_talking(join_endpoints(client, server, ORDERED));
}

static void no_path_in_common_is_refused(void)
{
	unsetenv("SHUNT_PATH");
	shunt_endpoint *client = open_endpoint(), *server = open_endpoint();
	set_endpoint_option(client, SHUNT_PATHS, bit_of_test_path());
	set_endpoint_option(server, SHUNT_PATHS, on_path("tcp") ? SHUNT_PATH_SHM : SHUNT_PATH_TCP);
	expect_event(start_connect(client, shunt_uri(server), ORDERED), SHUNT_EVENT_CONNECTED, -ECONNREFUSED);
	expect_no_event(server);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(defaults_are_as_documented),
		CASE_WITH(a_connection_starts_with_its_endpoints_value, SHUNT_TIMEOUT_US),
		CASE_WITH(a_connection_starts_with_its_endpoints_value, SHUNT_KEEPALIVE_US),
		CASE(the_longest_times_do_not_wrap),
		CASE(wrong_options_are_invalid),
		CASE_WITH(an_option_of_the_device_keeps_to_its_range, SHUNT_TYPE_OF_SERVICE),
		CASE_WITH(an_option_of_the_device_keeps_to_its_range, SHUNT_DEVICE_ATOMICS),
		CASE(either_end_can_narrow_the_paths),
		CASE(the_paths_cannot_be_widened),
		CASE(no_path_in_common_is_refused),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
