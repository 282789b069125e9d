/* The busy spell with which each client here begins: it keeps its connections to an echo server busy until the kernel's
 * own count shows that their bytes have left TCP. */
#pragma once
#include "loopback.h"

enum { LARGEST_EXCHANGE = 32 << 10 };

/* What loopback has carried in this network namespace, less the headers of IPv4 and of TCP with timestamps. */
static inline double tcp_bytes(void)
{
	enum { HEADER_BYTES = 52 };
	FILE *devices = fopen("/proc/net/dev", "re");
	require(devices, "cannot open /proc/net/dev");
	char line[512], *counts = NULL;
	while (!counts && fgets(line, sizeof(line), devices))
		counts = strstr(line, " lo:");
	fclose(devices);
	require(counts, "there is no loopback device");
	double bytes = strtod(counts + strlen(" lo:"), &counts);
	return bytes - HEADER_BYTES * strtod(counts, NULL);
}

static inline void exchange_on_all(const struct pool *pool, size_t size)
{
	static char bytes[LARGEST_EXCHANGE];
	for (int i = 0; i < pool->count; i++)
		send_request(pool->fds[i], bytes, size);
	for (int i = 0; i < pool->count; i++)
		receive_all(pool->fds[i], bytes, size);
}

/* Makes some exchanges on every connection, and returns the share of their bytes that TCP carried. */
static inline double busy_round(const struct pool *pool, size_t size)
{
	enum { EXCHANGES = 100 };
	double before = tcp_bytes();
	for (int i = 0; i < EXCHANGES; i++)
		exchange_on_all(pool, size);
	return (tcp_bytes() - before) / (2.0 * EXCHANGES * pool->count * (double)size);
}

/* Ends the program if the connections have not moved after `timeout` seconds. With a timeout of 0 they need not move.
 */
static inline void busy_spell(const struct pool *pool, size_t size, double timeout)
{
	const int fewest_rounds = 3;
	const double shortest = 0.05, largest_share_on_tcp = 0.02, start = now();
	double share = 1;
	for (int round = 0; round < fewest_rounds || now() < start + shortest; round++)
		share = busy_round(pool, size);
	while (timeout > 0 && share > largest_share_on_tcp) {
		require(now() < start + timeout, "under shunt, TCP still carried the bytes of a busy spell");
		share = busy_round(pool, size);
	}
}

static inline double timeout_from(const char *word)
{
	return number_from(word, 0, 3600);
}
