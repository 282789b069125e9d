/* The result of a hello: what the two ends agreed, and how the cores open a link from it. */
#pragma once

#include "paths/rdma/rdma.h"
#include "setup/hello.h"

/* Plain data, so that a listener can pass it to whichever process accepts. */
struct agreement {
	enum side side;
	struct choice choice;
	struct terms terms[SIDE_COUNT];
	struct link_peer peer;
	bool had_no_hello; /* the ends connected over RDMA alone, so TCP is not connected */
};

struct handshake {
	struct agreement agreement;
	int fd;                 /* the TCP socket */
	struct segment segment; /* mapped if the path is shm */
	/* Where agreement_keeps_unix_socket: a private descriptor that the link takes instead of the TCP socket. */
	int unix_fd;
	struct link *rdma; /* if the path is rdma */
};

struct segment_shape agreement_shape(const struct agreement *agreement);

/* Whether the link uses the rendezvous's Unix socket in place of the TCP one. An endpoint on shm has no use for
 * addresses, and a Unix socket wakes faster and passes descriptors. */
bool agreement_keeps_unix_socket(const struct agreement *agreement);

/* Opens the link. `callbacks` gives changed, on_record and owner. On success the link owns the socket that it names in
 * link->fd. The handshake's mapping, Unix socket and RDMA link are consumed even on failure. */
int handshake_open_link(struct handshake *handshake, const struct link *callbacks, struct link **out);
/* Releases the mapping and the RDMA link of a handshake whose link will not be opened. */
void handshake_discard(struct handshake *handshake);

/* How long a try over RDMA may take, with and without another path to fall back on. A lost request is repeated after
 * about four seconds. */
#define RDMA_SHORT_TIMEOUT (500 * MILLISECOND)
#define RDMA_LONG_TIMEOUT (15 * SECOND)
/* Converts terms for the rdma path. The socket `fd` gives the type of service. */
struct rc_terms rdma_terms_of(const struct terms *terms, int fd);
