/* The kernel's account of connected TCP sockets, for those that have no entry in any counter pages. */
#pragma once

#include "cli/stat/snapshot.h"

struct tcp_socket {
	uint64_t inode;
	union ip_address local, peer;
	bool knows_bytes, is_listed;
	uint64_t sent, received;
};

/* Starts as zeros. */
struct tcp_sockets {
	struct array sockets, namespaces;
};

/* Adds those of our network namespace and of the process's, unless it has them already. */
int tcp_sockets_load(struct tcp_sockets *all, pid_t pid);
struct tcp_socket *tcp_sockets_find(const struct tcp_sockets *all, uint64_t inode);
void tcp_sockets_free(struct tcp_sockets *all);
