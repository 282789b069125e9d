/* Finding the other end of a TCP connection, and its owner, by asking the kernel's sock_diag. Used by peer
 * discovery. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct peer_socket {
	uint64_t own_cookie, cookie; /* SO_COOKIE values, which the kernel never reuses */
	uid_t owner;
};

/* Fails with -EAGAIN while the connection is not made and accepted; -ESHUTDOWN once either end has shut down;
 * -EREMOTE if the peer is not in this network namespace; -EUSERS if its owner has no id here; or the kernel's error. */
int peer_socket_find(int fd, struct peer_socket *out);

/* The socket's SO_COOKIE, or 0 if `fd` is not a socket. */
uint64_t socket_cookie(int fd);
