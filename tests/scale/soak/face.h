/* One face on one path, as the soak drives it. A place holds both ends of a connection. */
#pragma once

#include "support/suite.h"

/* Connections come and go in the places below LASTING, which is opened first and stays. */
enum { LASTING = 8, PLACES, PIECE = 32 * KIB };

struct face {
	const char *name, *path;
	void (*open)(int place);
	/* The pattern from that offset on, at most PIECE bytes, which the other end checks. */
	void (*pass)(int place, size_t offset, size_t size);
	void (*close)(int place);
	/* Optional, for the lasting one: small messages numbered from `first` up to `end`, flat out. */
	void (*pass_numbers)(uint64_t first, uint64_t end);
	/* Optional: fails unless the lasting one's bytes went by the path. */
	void (*prove_path)(uint64_t bytes);
};

extern const struct face plain_sockets, rsockets_on_shm, rsockets_on_tcp, datagram_sockets;
extern const struct face endpoints_on_shm, endpoints_on_tcp, cci_connections, queue_pairs;
extern struct random chance;
