/* select(2), implemented on a function that works as poll(2) does. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/select.h>

enum { SELECT_SETS = 3 }; /* read, write and exception; any may be NULL */

/* Whether any of the sets has the descriptor. */
bool select_has_fd(fd_set *const sets[SELECT_SETS], int fd);

/* Failure is a negative errno. The time-out is in nanoseconds, and UINT64_MAX is none. */
typedef int poll_function(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);

/* As pselect, with `limit` for nfds. Returns the number of ready events, or a negative errno. */
int shunt_select_by(poll_function *poll_for, int limit, fd_set *const sets[SELECT_SETS], uint64_t deadline,
                    const sigset_t *mask);
