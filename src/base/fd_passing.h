/* Bytes with descriptors attached, over a Unix socket. Neither call blocks. */
#pragma once

#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

enum { PASSED_FDS_MAX = 2 };

/* Negative entries of `fds` are left out. */
ssize_t send_with_fds(int socket, const void *bytes, size_t size, const int fds[PASSED_FDS_MAX]);
/* Entries of `fds` for which none arrived, or for which there was no free number, become -1. */
ssize_t receive_with_fds(int socket, void *bytes, size_t size, int fds[PASSED_FDS_MAX]);

/* For a program's own message: stops at the first visit that fails, and returns its error. */
int visit_passed_fds(const struct msghdr *message, int (*visit)(int fd));
