/* How the two ends of a plain TCP connection find each other, with no byte sent on it: at an abstract Unix name that
 * both can work out. The first to come listens. The second connects, and brings the memory. No call here blocks. */
#pragma once

#include <stdbool.h>

struct discovery {
	int fd; /* private; -1, a listener, or a connection */
	bool came_first;
};

/* 0 when the peer has been met: tryst->fd is then the channel to it, *memory is a descriptor for the caller to close,
 * and came_first says that we came first.
 * -EINPROGRESS while it is listening: call again later. Any other failure leaves nothing open:
 * -ECONNREFUSED if the peer is not there and we may not listen, -EBUSY if a stranger holds the name, -EPROTONOSUPPORT
 * for a peer of another version, -EPROTO for a greeting that makes no sense, or as peer_socket_find. */
int discovery_step(struct discovery *discovery, int tcp_fd, bool may_listen, int *memory);
void discovery_abandon(struct discovery *discovery);
/* Before closing a channel whose greeting has been read. Without this the peer takes us for another version. */
void discovery_decline(int channel);
