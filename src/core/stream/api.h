/* The stream core's interface: the socket calls that the rsocket face and core/plain_rdma are built on. A socket is
 * identified by a real descriptor. Each call behaves as its namesake in libc, except that failure is a negative errno.
 *
 * libshunt exports these functions to the faces under a private symbol version; programs must not rely on them. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum sock_option {
	/* The value of each option up to OPTION_NUMBER_COUNT is a uint32_t. */
	OPTION_SEND_BUFFER,
	OPTION_RECEIVE_BUFFER,
	OPTION_SEND_QUEUE,
	OPTION_RECEIVE_QUEUE,
	OPTION_INLINE,
	OPTION_MAP_SLOTS,
	OPTION_NO_DELAY,
	OPTION_URGENT_INLINE,
	OPTION_NUMBER_COUNT,
	/* As SO_SNDTIMEO, SO_RCVTIMEO, SO_LINGER and SO_ERROR. */
	OPTION_SEND_TIMEOUT = OPTION_NUMBER_COUNT,
	OPTION_RECEIVE_TIMEOUT,
	OPTION_LINGER,
	OPTION_ERROR,
	/* An array of struct ibv_path_data. */
	OPTION_ROUTE,
	/* The values of the remaining options are strings. */
	OPTION_PATH,
	OPTION_REASON,
	OPTION_ALLOWED_PATHS,
};

/* Opens a SOCK_STREAM socket and returns its descriptor. core/datagram/api.h opens SOCK_DGRAM sockets. */
int shunt_sock_open(int family, int type, int protocol);
int shunt_sock_bind(int fd, const struct sockaddr *address, socklen_t size);
int shunt_sock_listen(int fd, int backlog);
int shunt_sock_accept(int fd, struct sockaddr *address, socklen_t *size);
int shunt_sock_connect(int fd, const struct sockaddr *address, socklen_t size);
int shunt_sock_shutdown(int fd, int how);
/* Closes a socket or a poll set. */
int shunt_sock_close(int fd);
/* getpeername if `of_peer`, else getsockname. */
int shunt_sock_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size);
int shunt_sock_fcntl(int fd, int command, int argument);
/* Looks up the RDMA route to `to`, as a value for OPTION_ROUTE. Returns an array of struct ibv_path_data, which the
 * caller frees, or NULL if no route is known before connecting. `from` may be NULL. */
void *shunt_sock_find_route(const struct sockaddr *from, socklen_t from_size, const struct sockaddr *to,
                            socklen_t to_size, size_t *size);

/* Sending and receiving. The flags are MSG_DONTWAIT, MSG_PEEK and MSG_WAITALL. shunt_sock_send and shunt_sock_receive
 * fail as libc does, with -1 and errno, so that the face can tail-call them. */
ssize_t shunt_sock_send(int fd, const void *buffer, size_t size, int flags);
ssize_t shunt_sock_receive(int fd, void *buffer, size_t size, int flags);
ssize_t shunt_sock_send_message(int fd, const struct msghdr *message, int flags);
ssize_t shunt_sock_receive_message(int fd, struct msghdr *message, int flags);

/* riomap, riounmap and riowrite. Memory that is not `exposed` is only recorded, so that it can be unmapped; the peer
 * cannot write to it. A write to an offset that the peer has not mapped returns 0. */
int shunt_sock_map(int fd, void *buffer, size_t size, bool exposed, uint64_t offset);
int shunt_sock_unmap(int fd, void *buffer, size_t size);
ssize_t shunt_sock_write_mapped(int fd, const void *buffer, size_t size, uint64_t offset, int flags);

int shunt_sock_set_option(int fd, enum sock_option option, const void *value, socklen_t size);
int shunt_sock_get_option(int fd, enum sock_option option, void *value, socklen_t *size);
/* setsockopt and getsockopt for the options that the underlying kernel socket implements. */
int shunt_sock_set_kernel_option(int fd, int level, int name, const void *value, socklen_t size);
int shunt_sock_get_kernel_option(int fd, int level, int name, void *value, socklen_t *size);

/* poll and epoll, over any mix of the core's sockets and kernel descriptors. Time-outs are in nanoseconds; UINT64_MAX
 * means no time-out. */
int shunt_sock_poll(struct pollfd *fds, nfds_t count, uint64_t timeout);
int shunt_sock_set_open(int flags);
int shunt_sock_set_control(int set_fd, int operation, int fd, const struct epoll_event *event);
int shunt_sock_set_wait(int set_fd, struct epoll_event *events, int room, uint64_t timeout);
