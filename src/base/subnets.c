#include "base/subnets.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { V4_BITS = 32, V6_BITS = 128, MAPPING_BITS = V6_BITS - V4_BITS };

static struct subnet of_v4(const void *address, unsigned long bits)
{
	struct subnet subnet = { .family = AF_INET, .bits = (uint8_t)bits };
	memcpy(subnet.bytes, address, sizeof(struct in_addr));
	return subnet;
}

static struct subnet of_v6(const struct in6_addr *address, unsigned long bits)
{
	if (IN6_IS_ADDR_V4MAPPED(address) && bits >= MAPPING_BITS)
		return of_v4(&address->s6_addr[MAPPING_BITS / CHAR_BIT], bits - MAPPING_BITS);
	struct subnet subnet = { .family = AF_INET6, .bits = (uint8_t)bits };
	memcpy(subnet.bytes, address, sizeof *address);
	return subnet;
}

static bool parse_one(const char *text, size_t length, struct subnet *out)
{
	char word[INET6_ADDRSTRLEN + sizeof "/128"] = "", *end;
	struct in6_addr address;
	for (; length > 0 && *text == ' '; length--)
		text++;
	while (length > 0 && text[length - 1] == ' ')
		length--;
	if (length >= sizeof word)
		return false;
	memcpy(word, text, length);
	char *slash = strchr(word, '/');
	bool is_v6 = strchr(word, ':');
	unsigned long most = is_v6 ? V6_BITS : V4_BITS, bits = most;
	if (slash) {
		*slash = '\0';
		bits = strtoul(slash + 1, &end, 10);
		if (!isdigit((unsigned char)slash[1]) || *end || bits > most)
			return false;
	}
	if (inet_pton(is_v6 ? AF_INET6 : AF_INET, word, &address) != 1)
		return false;
	*out = is_v6 ? of_v6(&address, bits) : of_v4(&address, bits);
	return true;
}

const char *subnets_parse(const char *text, struct subnets *out)
{
	struct subnets found = { 0 };
	do {
		size_t length = strcspn(text, ",");
		if (found.count == SUBNETS_MAX || !parse_one(text, length, &found.each[found.count++]))
			return text;
		text += length;
	} while (*text++);
	*out = found;
	return NULL;
}

static bool holds(const struct subnet *subnet, const struct subnet *host)
{
	size_t whole = subnet->bits / CHAR_BIT;
	unsigned rest = subnet->bits % CHAR_BIT;
	return subnet->family == host->family && memcmp(subnet->bytes, host->bytes, whole) == 0 &&
	       (rest == 0 || (subnet->bytes[whole] ^ host->bytes[whole]) >> (CHAR_BIT - rest) == 0);
}

bool subnets_hold(const struct subnets *subnets, const union ip_address *address)
{
	int family = address->any.sa_family;
	if (family != AF_INET && family != AF_INET6)
		return false;
	const struct subnet host =
		family == AF_INET ? of_v4(&address->v4.sin_addr, V4_BITS) : of_v6(&address->v6.sin6_addr, V6_BITS);
	for (size_t i = 0; i < subnets->count; i++)
		if (holds(&subnets->each[i], &host))
			return true;
	return false;
}
