/* The operations through which the soak test (main.c) drives one face on one path. A slot holds both ends of a
 * connection. */
#pragma once

#include "support/suite.h"

/* Connections are opened and closed repeatedly in the slots below LONG_LIVED. The one in slot LONG_LIVED is opened
 * first and stays open. */
enum { LONG_LIVED = 8, SLOTS, PIECE = 32 * KIB };

struct face {
	const char *name, *path;
	void (*open)(int slot);
	/* Sends `size` bytes (at most PIECE) of the test pattern from `offset`, and checks them at the other end. */
	void (*pass)(int slot, size_t offset, size_t size);
	void (*close)(int slot);
	/* Optional: sends small messages numbered from `first` up to `end` on the long-lived connection, at full
	 * speed. */
	void (*pass_numbers)(uint64_t first, uint64_t end);
	/* Optional: fails unless the long-lived connection's bytes went by the path under test. */
	void (*prove_path)(uint64_t bytes);
};

extern const struct face plain_sockets, rsockets_on_shm, rsockets_on_tcp, datagram_sockets;
extern const struct face endpoints_on_shm, endpoints_on_tcp, cci_connections, queue_pairs;
extern struct random rng;
