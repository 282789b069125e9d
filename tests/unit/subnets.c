/* Reading a list of subnets, and finding addresses in it. */
#include "base/subnets.h"

#include <arpa/inet.h>
#include <string.h>

#include "unit.h"

static bool holds(const char *list, const char *host)
{
	struct subnets subnets;
	union ip_address address = { .v6.sin6_family = strchr(host, ':') ? AF_INET6 : AF_INET };
	void *bytes = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr : (void *)&address.v6.sin6_addr;
	assert_int_equal(inet_pton(address.any.sa_family, host, bytes), 1);
	assert_null(subnets_parse(list, &subnets));
	return subnets_hold(&subnets, &address);
}

UNIT_TEST(prefixes_end_at_their_bit)
{
	assert_true(holds("192.0.2.0/25", "192.0.2.127"));
	assert_false(holds("192.0.2.0/25", "192.0.2.128"));
	assert_true(holds("192.0.2.77/24", "192.0.2.1"));
	assert_true(holds("192.0.2.1", "192.0.2.1"));
	assert_false(holds("192.0.2.1", "192.0.2.0"));
	assert_true(holds("198.51.100.0/24 , 2001:db8::/33", "2001:db8:7fff::1"));
	assert_false(holds("2001:db8::/33", "2001:db8:8000::1"));
	assert_false(holds("2001:db8::1/128", "2001:db8::"));
}

UNIT_TEST(families_are_apart_but_for_mapped_addresses)
{
	assert_true(holds("0.0.0.0/0", "::ffff:192.0.2.1"));
	assert_true(holds("::ffff:192.0.2.0/120", "192.0.2.1"));
	assert_false(holds("0.0.0.0/0", "2001:db8::1"));
	assert_false(holds("::/0", "192.0.2.1"));
}

UNIT_TEST(the_wrong_entry_is_named)
{
	static const char *const wrong[] = { "",      "host",  "192.0.2/24", "192.0.2.0/33", "192.0.2.0/",  "::/129",
		                             "::/-1", "::/+1", "::/8x",      "/8",           "fe80::1%eth0" };
	struct subnets subnets = { 0 };
	char list[(SUBNETS_MAX + 1) * sizeof "::1"] = "::1,";
	for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
		memcpy(list + sizeof "::1", wrong[i], strlen(wrong[i]) + 1);
		assert_ptr_equal(subnets_parse(list, &subnets), list + sizeof "::1");
	}
	for (size_t i = 0; i <= SUBNETS_MAX; i++)
		memcpy(list + i * sizeof "::1", i < SUBNETS_MAX ? "::1," : "::1", sizeof "::1");
	assert_ptr_equal(subnets_parse(list, &subnets), list + SUBNETS_MAX * sizeof "::1");
	assert_int_equal(subnets.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(prefixes_end_at_their_bit),
		                            cmocka_unit_test(families_are_apart_but_for_mapped_addresses),
		                            cmocka_unit_test(the_wrong_entry_is_named) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
