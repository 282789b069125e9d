/* Plain sockets over RDMA: the preload calls these functions so that TCP connections with the peers in SHUNT_RDMA_PEERS
 * use an RDMA device. Each call behaves as its namesake in libc, except that failure is a negative errno. NOT_OVER_RDMA
 * means that the caller must make the ordinary call instead.
 *
 * libshunt exports these functions under a private symbol version; programs must not rely on them. */
#pragma once

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

enum { NOT_OVER_RDMA = INT_MIN };

/* Whether the settings ask for plain sockets over RDMA. If not, no other function here needs calling. */
bool shunt_plain_rdma_is_wanted(void);

/* Call these after the kernel has created or duplicated a descriptor. Only a socket whose creation was reported here
 * can go over RDMA. */

void shunt_plain_rdma_socket_made(int fd, int family, int type, int protocol);
void shunt_plain_rdma_set_made(int fd);
void shunt_plain_rdma_duplicated(int fd, int copy);
/* Call these before the kernel closes `fd`, or replaces it with `old`. They return false if `fd` is a shadow
 * descriptor, which the program must not close. */
bool shunt_plain_rdma_closing(int fd);
bool shunt_plain_rdma_replacing(int old, int fd);
int shunt_plain_rdma_close_range(unsigned first, unsigned last, int flags);
/* Whether `fd` is a socket over RDMA, or an epoll set that could hold one. */
bool shunt_plain_rdma_has(int fd);
/* Call this before a use that only a kernel socket supports. It keeps the socket on TCP and returns 0 if that is still
 * possible, and otherwise returns -EOPNOTSUPP. `use` is a static string for the log, such as "stdio". */
int shunt_plain_rdma_leave_to_kernel(int fd, const char *use);
/* Calls shunt_plain_rdma_leave_to_kernel for each descriptor that `message` is about to pass by SCM_RIGHTS. */
int shunt_plain_rdma_passing(const struct msghdr *message);
/* Keeps on TCP every connection that the process makes or accepts from now on. */
void shunt_plain_rdma_leave_all_to_kernel(const char *use);
/* Waits until sent bytes are delivered. Call it before an exit that runs no destructors. */
void shunt_plain_rdma_exiting(void);

int shunt_plain_rdma_connect(int fd, const struct sockaddr *address, socklen_t size);
int shunt_plain_rdma_listen(int fd, int backlog);
int shunt_plain_rdma_accept(int fd, struct sockaddr *address, socklen_t *size, int flags);
int shunt_plain_rdma_shutdown(int fd, int how);
int shunt_plain_rdma_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size);

ssize_t shunt_plain_rdma_send(int fd, const struct msghdr *message, int flags);
ssize_t shunt_plain_rdma_receive(int fd, struct msghdr *message, int flags);
ssize_t shunt_plain_rdma_send_file(int fd, int file, off_t *offset, size_t count);

int shunt_plain_rdma_set_option(int fd, int level, int name, const void *value, socklen_t size);
int shunt_plain_rdma_get_option(int fd, int level, int name, void *value, socklen_t *size);
int shunt_plain_rdma_fcntl(int fd, int command, long argument);
int shunt_plain_rdma_ioctl(int fd, unsigned long request, void *argument);

/* Whether the sets include a descriptor for which shunt_plain_rdma_has is true, so that select must be done by poll. */
bool shunt_plain_rdma_selects(int limit, fd_set *const sets[3]);
/* Time-outs are in nanoseconds; UINT64_MAX means no time-out. The signal mask may be NULL. */
int shunt_plain_rdma_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);
int shunt_plain_rdma_set_control(int set_fd, int operation, int fd, struct epoll_event *event);
int shunt_plain_rdma_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);
