/* The soak's plain sockets and rsockets. */
#include "scale/soak/face.h"

static struct pair pairs[SLOTS];

static void open_stream(int slot)
{
	pairs[slot] = open_pair();
}

static void pass_stream(int slot, size_t offset, size_t size)
{
	send_pattern(pairs[slot].client, offset, size);
	expect_pattern(pairs[slot].server, offset, size);
}

static void close_sockets(int slot)
{
	close_pair(pairs[slot]);
}

/* Chooses at random between an orderly close and a reset, and whether bytes are left unread. */
static void close_stream(int slot)
{
	struct pair pair = pairs[slot];
	int set = set_watching(pair.client, EPOLLIN);
	send_pattern(pair.server, 0, PING_SIZE);
	await_report(set, pair.client);
	if (random_below(&rng, 2))
		expect_pattern(pair.client, 0, PING_SIZE);
	if (random_below(&rng, 4) == 0)
		set_zero_linger(pair.server);
	close_pair(random_below(&rng, 2) ? pair : (struct pair){ pair.server, pair.client });
	assert_ok(net.close(set));
}

static void open_datagrams(int slot)
{
	struct pair pair = pairs[slot] =
		(struct pair){ new_datagram_socket(test_host()), new_datagram_socket(test_host()) };
	assert_ok(try_connect(pair.client, local_address(pair.server)));
	warm_up_datagrams(pair);
}

static void pass_datagrams(int slot, size_t offset, size_t size)
{
	enum { DATAGRAM = 2000 };
	for (size_t at = 0; at < size; at += DATAGRAM) {
		size_t length = size - at < DATAGRAM ? size - at : DATAGRAM;
		send_datagram(pairs[slot].client, offset + at, length);
		expect_datagram(pairs[slot].server, offset + at, length);
	}
}

/* TCP may have carried only the bytes that it took to move back to the ring after each idle period. */
static void prove_ring(uint64_t bytes)
{
	assert_in_range(tcp_bytes_sent(pairs[LONG_LIVED].client), 0, bytes / 4);
}

static void prove_datagram_ring(uint64_t bytes)
{
	(void)bytes;
	assert_true(datagrams_on_path(pairs[LONG_LIVED].client));
}

#define STREAMS .open = open_stream, .pass = pass_stream, .close = close_stream
const struct face plain_sockets = { "plain sockets", "preload", STREAMS, .prove_path = prove_ring };
const struct face rsockets_on_shm = { "rsockets on shm", "shm", STREAMS };
const struct face rsockets_on_tcp = { "rsockets on tcp", "tcp", STREAMS };
const struct face datagram_sockets = { "datagrams",    "shm",         open_datagrams,
	                               pass_datagrams, close_sockets, .prove_path = prove_datagram_ring };
