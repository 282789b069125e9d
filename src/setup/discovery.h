/* Peer discovery, for core/plain: the two ends of a plain socket's connection find each other, with no byte sent on it,
 * at an abstract Unix name that both can work out. The first to come listens. The second connects, and passes the
 * rings' memfd. Ends that cannot name each other's socket meet at a token instead, which the caller has proved to be
 * known to the peer alone. No call here blocks. */
#pragma once

#include <stdbool.h>

#include "setup/hello.h"

struct discovery {
	int fd; /* private; -1, a listener, or a connection */
	bool came_first;
	bool has_token, has_file; /* it listens at `token`; and so has a file in SHUNT_DIR to remove */
	uint8_t token[HELLO_TOKEN];
};

/* Takes the next step. Returns 0 when the peer is found: discovery->fd is then the channel to it, *memory is a
 * descriptor for the caller to close, and came_first says whether this end listened. Returns -EINPROGRESS while
 * listening: call again later.
 *
 * Any other failure leaves nothing open: -ECONNREFUSED if the peer is not there and we may not listen, -EBUSY if
 * someone else holds the name, -EPROTONOSUPPORT for a peer of another version, -EPROTO for an invalid handshake
 * message, or an error of peer_socket_find. */
int discovery_step(struct discovery *discovery, int tcp_fd, bool may_listen, int *memory);
/* The first step at a token, which is in SHUNT_DIR if that is set. After discovery_listen_at, go on with
 * discovery_step. Results are as for that function, with -EKEYREJECTED for a peer whose user is not trusted, and
 * -ENOTDIR if the folder cannot be used. */
int discovery_listen_at(struct discovery *discovery, const uint8_t token[HELLO_TOKEN]);
int discovery_connect_to(struct discovery *discovery, const uint8_t token[HELLO_TOKEN], int *memory);
void discovery_abandon(struct discovery *discovery);
/* Call before closing a channel whose handshake message has been read. Otherwise the peer takes us for another
 * version. */
void discovery_decline(int channel);
