/* What shunt adds to the system's <rdma/rsocket.h>. Link with `pkg-config shunt-rsocket`. */
#ifndef SHUNT_RSOCKET_H
#define SHUNT_RSOCKET_H

#include <rdma/rsocket.h>
#include <sys/epoll.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As epoll_create1, epoll_ctl and epoll_wait, over any mix of rsockets and kernel descriptors. Failure is -1 with
 * errno. Close a set with rclose. */
int repoll_create(int flags);
int repoll_ctl(int epfd, int op, int fd, struct epoll_event *event);
int repoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout);

/* A level for rgetsockopt and rsetsockopt. Texts are read back NUL-terminated and fit SHUNT_SO_TEXT_MAX bytes. */
#define SOL_SHUNT 0x10001
#define SHUNT_SO_TEXT_MAX 256
enum {
	/* Get, text: "shm", "rdma" or "tcp". ENOTCONN until connected. */
	SHUNT_SO_PATH = 0,
	/* Get, text: why the connection is on that path or, once it or its set-up has failed, why it failed. */
	SHUNT_SO_REASON = 1,
	/* Get and set, text as for SHUNT_PATH, which it can only narrow. Set it before connecting or listening. */
	SHUNT_SO_ALLOWED_PATHS = 2,
};

#ifdef __cplusplus
}
#endif

#endif
