/* Plain TCP sockets that SHUNT_RDMA_PEERS carries over RDMA, as the preload sees them. Each call behaves as its
 * namesake in libc, except that failure is a negative errno. NOT_OVER_RDMA means that the ordinary call must do the
 * work.
 *
 * libshunt exports these under a private symbol version; they are no promise to programs. */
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

/* Unless this is true, nothing else here needs calling. */
bool shunt_plain_rdma_is_wanted(void);

/* The life of descriptors. Only a socket that was seen made can be carried. */

void shunt_plain_rdma_socket_made(int fd, int family, int type, int protocol);
void shunt_plain_rdma_set_made(int fd);
void shunt_plain_rdma_duplicated(int fd, int copy);
/* Before the kernel closes a descriptor, or puts `old` in its place. False if it is one of our own. */
bool shunt_plain_rdma_closing(int fd);
bool shunt_plain_rdma_replacing(int old, int fd);
int shunt_plain_rdma_close_range(unsigned first, unsigned last, int flags);
/* Whether it is a carried socket, or a set that could hold one. */
bool shunt_plain_rdma_has(int fd);
/* Before a use that only the kernel's socket can serve: keeps the socket on TCP if that is still possible, and else
 * gives -EOPNOTSUPP. `use` is static text, such as "stdio". */
int shunt_plain_rdma_leave_to_kernel(int fd, const char *use);
/* Likewise for the descriptors that a message is about to pass. */
int shunt_plain_rdma_passing(const struct msghdr *message);
/* Likewise for every connection that the process makes or accepts from now on. */
void shunt_plain_rdma_leave_all_to_kernel(const char *use);
/* For a way out of the process that runs no destructors. */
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

/* Whether select must go by way of poll. */
bool shunt_plain_rdma_selects(int limit, fd_set *const sets[3]);
/* Time-outs are in nanoseconds; UINT64_MAX is none. The mask may be NULL. */
int shunt_plain_rdma_poll(struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);
int shunt_plain_rdma_set_control(int set_fd, int operation, int fd, struct epoll_event *event);
int shunt_plain_rdma_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout, const sigset_t *mask);
