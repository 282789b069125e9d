/* Peer discovery, for core/plain: the two ends of a plain socket's connection find each other, with no byte sent on it,
 * at an abstract Unix name that both can work out. The first to come listens. The second connects, and passes the
 * rings' memfd. No call here blocks. */
#pragma once

#include <stdbool.h>

struct discovery {
	int fd; /* private; -1, a listener, or a connection */
	bool came_first;
};

/* Takes the next step. Returns 0 when the peer is found: discovery->fd is then the channel to it, *memory is a
 * descriptor for the caller to close, and came_first says whether this end listened. Returns -EINPROGRESS while
 * listening: call again later.
 *
 * Any other failure leaves nothing open: -ECONNREFUSED if the peer is not there and we may not listen, -EBUSY if
 * someone else holds the name, -EPROTONOSUPPORT for a peer of another version, -EPROTO for an invalid handshake
 * message, or an error of peer_socket_find. */
int discovery_step(struct discovery *discovery, int tcp_fd, bool may_listen, int *memory);
void discovery_abandon(struct discovery *discovery);
/* Call before closing a channel whose handshake message has been read. Otherwise the peer takes us for another
 * version. */
void discovery_decline(int channel);
