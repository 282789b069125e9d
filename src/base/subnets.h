/* A list of IPv4 and IPv6 subnets. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/address.h"

enum { SUBNETS_MAX = 64 };
#define SUBNETS_ALLOWED "up to 64 comma-separated subnets or addresses, as in 192.0.2.0/24,2001:db8::/32,198.51.100.7"

struct subnet {
	uint8_t bytes[sizeof(struct in6_addr)];
	uint8_t family, bits;
};

struct subnets {
	size_t count;
	struct subnet each[SUBNETS_MAX];
};

/* Reads a list such as "192.0.2.0/24,2001:db8::1". Returns NULL, or the first wrong entry, leaving *out alone. */
const char *subnets_parse(const char *text, struct subnets *out);
/* An IPv4-mapped address counts as the IPv4 one. */
bool subnets_hold(const struct subnets *subnets, const union ip_address *address);
