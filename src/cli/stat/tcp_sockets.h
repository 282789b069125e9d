/* Lists connected and listening TCP sockets from sock_diag or /proc/PID/net. */
#pragma once

#include "cli/stat/snapshot.h"

struct tcp_socket {
	uint64_t inode, network;
	union ip_address local, peer; /* never mapped addresses */
	bool is_listener, knows_bytes, is_listed;
	uint64_t sent, received, sent_segments, received_segments; /* segments that had bytes */
};

/* Initialise it to zero. */
struct tcp_sockets {
	struct array sockets, namespaces, by_addresses;
};

/* Adds the sockets of this process's network namespace and of `pid`'s, unless they are loaded already. */
int tcp_sockets_load(struct tcp_sockets *all, pid_t pid);
/* Call after the last load, and before any search. */
int tcp_sockets_index(struct tcp_sockets *all);
struct tcp_socket *tcp_sockets_find(const struct tcp_sockets *all, uint64_t inode);
/* The other end of a connection, or NULL. In another namespace it is found only if it has those addresses alone. */
const struct tcp_socket *tcp_sockets_peer_of(const struct tcp_sockets *all, const struct tcp_socket *socket);
/* The listener that takes calls to `address` in that namespace, or with 0 in any that is seen to have the address; or
 * NULL. */
const struct tcp_socket *tcp_sockets_listener(const struct tcp_sockets *all, const union ip_address *address,
                                              uint64_t network);
void tcp_sockets_free(struct tcp_sockets *all);
