/* `net`, the table of socket calls that the cases use: shunt's r* functions or, on kernel TCP and under the preload,
 * libc's. */
#pragma once

#include <shunt/rsocket.h>

/* clang-format off */
#define SOCKET_CALLS(X) \
	X(socket) X(bind) X(listen) X(accept) X(connect) X(shutdown) X(close) \
	X(recv) X(recvfrom) X(recvmsg) X(read) X(readv) \
	X(send) X(sendto) X(sendmsg) X(write) X(writev) \
	X(poll) X(select) X(epoll_ctl) X(epoll_wait) \
	X(getpeername) X(getsockname) X(setsockopt) X(getsockopt) X(fcntl)
/* clang-format on */

#define DECLARE_CALL(name) __typeof__(r##name) *(name);

struct calls {
	SOCKET_CALLS(DECLARE_CALL)
	int (*epoll_create)(int flags);
};

extern struct calls net;

/* Fills `net` for the path under test, and sets SHUNT_PATH so that the library allows no other path. */
void choose_calls(void);
