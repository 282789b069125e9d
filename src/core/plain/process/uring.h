/* io_uring can read or write a socket without our seeing it, so a process that uses it stays on TCP. The exception is a
 * ring that only batches epoll_ctl, as libuv's does. process/api.h has the calls for the preload face. */
#pragma once

#include "core/plain/table/tracked.h"

void uring_destroy(struct tracked *tracked);
/* In a critical section: whether the process has a ring whose set-up we did not see, as liburing's is. The answer may
 * be some seconds old. */
bool uring_is_used_unseen(void);
