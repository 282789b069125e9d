/* The "ordinary" calls, for the other files of this folder: what a call does when RDMA is not involved, which is
 * core/plain's version or else the kernel's. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/address.h"

/* Whether this process may change the table of descriptors. False in a vfork child, which shares its parent's. */
bool may_change_fd_table(void);

int ordinary_accept(int fd, struct sockaddr *address, socklen_t *size, int flags);
int ordinary_close_range(unsigned first, unsigned last, int flags);
int ordinary_set_control(int set_fd, int operation, int fd, struct epoll_event *event);
int ordinary_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);
/* Whether an epoll event's data marks a registration that core/plain made, rather than the program. */
bool ordinary_owns_cookie(uint64_t cookie);
/* Keeps a socket, or every member of a set, off shared memory, so that the kernel knows its readiness. */
void ordinary_stay_in_kernel(int fd);

/* Why a connection stayed on TCP, for the report. */

enum rdma_failure {
	RDMA_FAILURE_NO_DEVICE,
	RDMA_FAILURE_REFUSED,
	RDMA_FAILURE_UNREACHED,
	RDMA_FAILURE_RESOURCES,
	RDMA_FAILURE_IWARP
};
void ordinary_record_fallback(int fd, enum rdma_failure why);
/* Tells core/plain that the kernel's socket has begun to connect to `peer`. */
void ordinary_record_connected(int fd, const union ip_address *peer);
