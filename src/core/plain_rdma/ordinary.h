/* The calls as they are without RDMA, which is to say those of core/plain or else the kernel's. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/address.h"

/* False in a child of vfork, which must leave its parent's tables alone. */
bool names_are_ours(void);

int ordinary_accept(int fd, struct sockaddr *address, socklen_t *size, int flags);
int ordinary_close_range(unsigned first, unsigned last, int flags);
int ordinary_set_control(int set_fd, int operation, int fd, struct epoll_event *event);
int ordinary_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);
/* Whether an event is one that core/plain left in a set, and not the program's. */
bool ordinary_owns_cookie(uint64_t cookie);
/* Keeps a socket, or every member of a set, off shared memory, so that the kernel knows its readiness. */
void ordinary_stay_in_kernel(int fd);

/* For the report. */

enum rdma_failure { RDMA_FAILURE_NO_DEVICE, RDMA_FAILURE_REFUSED, RDMA_FAILURE_UNREACHED, RDMA_FAILURE_RESOURCES };
void ordinary_note_fallback(int fd, enum rdma_failure why);
void ordinary_note_connected(int fd, const union ip_address *peer);
