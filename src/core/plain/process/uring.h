/* io_uring can read or write a socket without our seeing it, so a process that uses it stays on TCP. The exceptions are
 * a ring that only batches epoll_ctl and one that is never used, which libuv sets up. process/api.h has the calls for
 * the preload face. */
#pragma once

#include "core/plain/table/tracked.h"

void uring_destroy(struct tracked *tracked);
/* In a critical section: why the process's rings keep a connection from moving now, or FALLBACK_NONE. A ring whose
 * set-up we did not see, as liburing's is, may be found some seconds late. */
enum fallback_reason uring_obstacle(void);
