/* Passing descriptors over a Unix socket (SCM_RIGHTS), for connection set-up and the shm path. Nothing here blocks. */
#pragma once

#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

enum { PASSED_FDS_MAX = 2 };

/* Sends bytes with descriptors attached; negative entries of `fds` are left out. Returns the bytes sent, or a negative
 * errno. */
ssize_t send_with_fds(int socket, const void *bytes, size_t size, const int fds[PASSED_FDS_MAX]);
/* Returns the bytes received, or a negative errno. Entries of `fds` for which no descriptor arrived, or for which there
 * was no free number, become -1. */
ssize_t receive_with_fds(int socket, void *bytes, size_t size, int fds[PASSED_FDS_MAX]);

/* Calls `callback` on each descriptor in a program's own message. Stops at the first nonzero result, and returns it. */
int for_each_passed_fd(const struct msghdr *message, int (*callback)(int fd));
