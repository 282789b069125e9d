/* What the kernel knows of a TCP socket's two ends. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct peer_socket {
	uint64_t own_cookie, cookie; /* which the kernel never gives to another socket */
	uid_t owner;
};

/* Fails with -EAGAIN while the connection is not made and accepted; -ESHUTDOWN once either end has shut down;
 * -EREMOTE if the peer is not in this network namespace; -EUSERS if its owner has no id here; or the kernel's error. */
int peer_socket_find(int fd, struct peer_socket *out);

/* The bytes that programs have given to this socket and taken from it. */
struct tcp_counts {
	uint64_t sent, received;
	uint32_t queued; /* of those sent, the ones not yet acknowledged */
	uint32_t segment_size;
	bool is_established, is_reset;
};

/* The counts hold only while this end has not shut down, and `received` only while established. */
int tcp_counts_read(int fd, bool was_accepted, struct tcp_counts *out);
/* 0 if it is not a socket. */
uint64_t socket_cookie(int fd);
