/* Lists connected TCP sockets from sock_diag or /proc/PID/net, for plain sockets that have no stats slot. */
#pragma once

#include "cli/stat/snapshot.h"

struct tcp_socket {
	uint64_t inode;
	union ip_address local, peer;
	bool knows_bytes, is_listed;
	uint64_t sent, received;
};

/* Initialise it to zero. */
struct tcp_sockets {
	struct array sockets, namespaces;
};

/* Adds the sockets of this process's network namespace and of `pid`'s, unless they are loaded already. */
int tcp_sockets_load(struct tcp_sockets *all, pid_t pid);
struct tcp_socket *tcp_sockets_find(const struct tcp_sockets *all, uint64_t inode);
void tcp_sockets_free(struct tcp_sockets *all);
