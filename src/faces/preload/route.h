/* The choice between the two cores: a socket that SHUNT_RDMA_PEERS puts on RDMA goes to core/plain_rdma, and any other
 * to core/plain, which may move it to shared memory. The other files only translate libc's variants of each call into
 * these functions.
 *
 * Unless a comment says otherwise, failure is a negative errno, and NOT_OURS means that libc must make the call. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/compat.h"
#include "base/inlining.h"
#include "core/in_place/api.h"
#include "core/plain/api.h"
#include "core/plain_rdma/api.h"

extern atomic_bool has_rdma_peers, has_started;

/* Relaxed: has_rdma_peers is set once, before main, and a socket made ahead of that stays on TCP. */
static ALWAYS_INLINE bool rdma_is_enabled(void)
{
	return __builtin_expect(atomic_load_explicit(&has_rdma_peers, memory_order_relaxed), 0);
}

static ALWAYS_INLINE bool is_over_rdma(int fd)
{
	return rdma_is_enabled() && shunt_plain_rdma_has(fd);
}

/* `result` is evaluated only if SHUNT_RDMA_PEERS is set, and `otherwise` only if core/plain_rdma does not take the
 * call. */
#define OVER_RDMA_OR(result, otherwise)                                                                                \
	__extension__({                                                                                                \
		__typeof__(result) over_rdma = rdma_is_enabled() ? (result) : NOT_OVER_RDMA;                           \
		over_rdma == NOT_OVER_RDMA ? (otherwise) : over_rdma;                                                  \
	})

/* The process */

/* Before a socket or a set is first tracked. */
static inline void route_start(void)
{
	if (!atomic_load_explicit(&has_started, memory_order_relaxed) && !atomic_exchange(&has_started, true))
		shunt_plain_start();
}

static inline void route_read_settings(void)
{
	shunt_plain_read_settings();
	has_rdma_peers = shunt_plain_rdma_is_wanted();
}

/* Before the process ends without its destructors. */
static inline void preload_exiting(void)
{
	shunt_plain_exiting();
	if (rdma_is_enabled())
		shunt_plain_rdma_exiting();
}

/* The life of descriptors */

static inline bool is_ours(int fd)
{
	return shunt_plain_tracks(fd) || is_over_rdma(fd);
}

static ALWAYS_INLINE void route_socket_made(int fd, int family, int type, int protocol)
{
	shunt_plain_opened(fd, family, type, protocol);
	if (rdma_is_enabled())
		shunt_plain_rdma_socket_made(fd, family, type, protocol);
}

static ALWAYS_INLINE void route_accepted(int listener, int fd)
{
	if (is_over_rdma(fd))
		return;
	route_start();
	shunt_plain_accepted(listener, fd);
}

static inline void route_set_made(int fd)
{
	route_start();
	shunt_plain_opened_set(fd);
	if (rdma_is_enabled())
		shunt_plain_rdma_set_made(fd);
}

/* For a new descriptor of any other kind. */
static inline void route_opened(int fd)
{
	shunt_plain_opened_other(fd);
	if (rdma_is_enabled())
		shunt_plain_rdma_socket_made(fd, AF_UNSPEC, 0, 0);
}

/* After a call has failed with this errno. True if we have given descriptors back, so that it may now succeed. */
static inline bool route_make_room(int error)
{
	return error == EMFILE && shunt_plain_make_room();
}

static inline void route_make_room_for_passed(int fd, size_t control_size)
{
	if (control_size)
		shunt_plain_make_room_for_passed(fd, control_size);
}

static inline void route_duplicated(int old, int fd)
{
	shunt_plain_duplicated(old, fd);
	if (rdma_is_enabled())
		shunt_plain_rdma_duplicated(old, fd);
}

/* Before the kernel closes `fd`. False if it is one of a core's own. */
static ALWAYS_INLINE bool route_closing(int fd)
{
	return (!rdma_is_enabled() || shunt_plain_rdma_closing(fd)) && shunt_plain_closing(fd);
}

/* Before dup2 puts `old` in the place of `fd`. Gives 0 if it may. */
static inline int route_replacing(int old, int fd)
{
	if (rdma_is_enabled() && fd >= 0 && fd <= STDERR_FILENO && old != fd &&
	    shunt_plain_rdma_leave_to_kernel(old, "a standard stream") != 0)
		return -EOPNOTSUPP;
	shunt_in_place_free_descriptor(fd);
	return (!rdma_is_enabled() || shunt_plain_rdma_replacing(old, fd)) && shunt_plain_replacing(old, fd) ? 0
	                                                                                                     : -EBUSY;
}

static inline int route_close_range(unsigned first, unsigned last, int flags)
{
	return OVER_RDMA_OR(shunt_plain_rdma_close_range(first, last, flags),
	                    shunt_plain_close_range(first, last, flags));
}

/* Before unshare with CLONE_FILES. Closing no descriptor with CLOSE_RANGE_UNSHARE has the same effect. */
static inline void route_unsharing_descriptors(void)
{
	if (rdma_is_enabled())
		shunt_plain_rdma_close_range(UINT_MAX, UINT_MAX, CLOSE_RANGE_IN_OWN_TABLE);
}

/* Uses that only the kernel serves */

/* Keeps the socket on kernel TCP for good. False, with errno set, for a connection over RDMA. `use` is static text,
 * such as "stdio". */
static inline bool leave_to_kernel(int fd, enum fallback_reason why, const char *use)
{
	int error = rdma_is_enabled() ? shunt_plain_rdma_leave_to_kernel(fd, use) : 0;
	if (error)
		errno = -error;
	else
		shunt_plain_disable(fd, why);
	return !error;
}

static inline void leave_all_to_kernel(enum fallback_reason why, const char *use)
{
	if (rdma_is_enabled())
		shunt_plain_rdma_leave_all_to_kernel(use);
	shunt_plain_disable_all(why, true);
}

/* As leave_to_kernel, for the descriptors that a message is about to pass. */
static inline bool leave_passed_to_kernel(const struct msghdr *message)
{
	int error = rdma_is_enabled() ? shunt_plain_rdma_passing(message) : 0;
	if (error)
		errno = -error;
	else
		shunt_plain_passing(message);
	return !error;
}

/* Connections */

static ALWAYS_INLINE int route_accept(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
	return OVER_RDMA_OR(shunt_plain_rdma_accept(listener, address, size, flags), NOT_OURS);
}

static ALWAYS_INLINE int route_connect(int fd, const struct sockaddr *address, socklen_t size)
{
	return OVER_RDMA_OR(shunt_plain_rdma_connect(fd, address, size), NOT_OURS);
}

static inline int route_listen(int fd, int backlog)
{
	return OVER_RDMA_OR(shunt_plain_rdma_listen(fd, backlog), NOT_OURS);
}

static ALWAYS_INLINE int route_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size)
{
	return OVER_RDMA_OR(shunt_plain_rdma_name(fd, of_peer, address, size),
	                    shunt_plain_name(fd, of_peer, address, size));
}

static inline int route_shutdown(int fd, int how)
{
	return OVER_RDMA_OR(shunt_plain_rdma_shutdown(fd, how), shunt_plain_shut_down(fd, how));
}

static ALWAYS_INLINE int route_set_option(int fd, int level, int name, const void *value, socklen_t size)
{
	return OVER_RDMA_OR(shunt_plain_rdma_set_option(fd, level, name, value, size),
	                    shunt_plain_set_option(fd, level, name, value, size));
}

static inline int route_get_option(int fd, int level, int name, void *value, socklen_t *size)
{
	return OVER_RDMA_OR(shunt_plain_rdma_get_option(fd, level, name, value, size),
	                    shunt_plain_get_option(fd, level, name, value, size));
}

static inline int route_ioctl(int fd, uint32_t request, void *argument)
{
	return OVER_RDMA_OR(shunt_plain_rdma_ioctl(fd, request, argument), shunt_plain_ioctl(fd, request, argument));
}

static ALWAYS_INLINE int route_fcntl(int fd, int command, void *argument)
{
	return OVER_RDMA_OR(shunt_plain_rdma_fcntl(fd, command, (long)argument),
	                    command == F_SETFL ? shunt_plain_set_flags(fd, (int)(intptr_t)argument) : NOT_OURS);
}

/* Bytes */

/* Whether a batch, preadv2 or pwritev2 must go through route_receive or route_send. */
static inline bool route_serves_by_messages(int fd)
{
	return is_over_rdma(fd) || shunt_plain_serves_by_messages(fd);
}

static inline ssize_t route_receive_first(int fd, struct msghdr *message, int flags)
{
	return OVER_RDMA_OR(shunt_plain_rdma_receive(fd, message, flags),
	                    shunt_plain_receive_first(fd, message, flags));
}

static inline ssize_t route_receive(int fd, struct msghdr *message, int flags, bool as_file)
{
	return OVER_RDMA_OR(shunt_plain_rdma_receive(fd, message, flags),
	                    shunt_plain_receive(fd, message, flags, as_file));
}

static ALWAYS_INLINE ssize_t route_receive_buffer(int fd, void *buffer, size_t size, int flags, bool as_file)
{
	if (!is_over_rdma(fd))
		return shunt_plain_receive_buffer(fd, buffer, size, flags, as_file);
	struct msghdr message = { .msg_iov = &(struct iovec){ buffer, size }, .msg_iovlen = 1 };
	return route_receive(fd, &message, flags, as_file);
}

static inline ssize_t route_send(int fd, const struct msghdr *message, int flags, bool as_file)
{
	return OVER_RDMA_OR(shunt_plain_rdma_send(fd, message, flags), shunt_plain_send(fd, message, flags, as_file));
}

static ALWAYS_INLINE ssize_t route_send_buffer(int fd, const void *buffer, size_t size, int flags, bool as_file)
{
	if (!is_over_rdma(fd))
		return shunt_plain_send_buffer(fd, buffer, size, flags, as_file);
	const struct msghdr message = { .msg_iov = &(struct iovec){ (void *)buffer, size }, .msg_iovlen = 1 };
	return route_send(fd, &message, flags, as_file);
}

static inline ssize_t route_send_file(int fd, int file, off_t *offset, size_t count)
{
	return OVER_RDMA_OR(shunt_plain_rdma_send_file(fd, file, offset, count),
	                    shunt_plain_send_file(fd, file, offset, count));
}

static inline ssize_t route_splice(int from, const void *from_offset, int to, const void *to_offset, size_t count,
                                   unsigned flags)
{
	if (rdma_is_enabled() && (shunt_plain_rdma_leave_to_kernel(from, "splice") != 0 ||
	                          shunt_plain_rdma_leave_to_kernel(to, "splice") != 0))
		return -EOPNOTSUPP;
	return shunt_plain_splice(from, from_offset, to, to_offset, count, flags);
}

/* Waits */

static ALWAYS_INLINE int route_poll(enum wait_call call, struct pollfd *fds, nfds_t count, uint64_t timeout,
                                    const sigset_t *mask)
{
	return OVER_RDMA_OR(shunt_plain_rdma_poll(fds, count, timeout, mask),
	                    shunt_plain_poll(call, fds, count, timeout, mask));
}

/* Whether select must go through route_poll. It may lower *limit, which must be used in both cases. */
static inline bool route_selects(int *limit, fd_set *const sets[3])
{
	return shunt_plain_selects(limit, sets) || (rdma_is_enabled() && shunt_plain_rdma_selects(*limit, sets));
}

static ALWAYS_INLINE int route_epoll_control(int set, int operation, int fd, struct epoll_event *event)
{
	return OVER_RDMA_OR(shunt_plain_rdma_set_control(set, operation, fd, event),
	                    shunt_plain_epoll_control(set, operation, fd, event));
}

static ALWAYS_INLINE int route_epoll_wait(enum wait_call call, int set, struct epoll_event *events, int room,
                                          uint64_t timeout, const sigset_t *mask)
{
	return OVER_RDMA_OR(shunt_plain_rdma_set_wait(set, events, room, timeout, mask),
	                    shunt_plain_epoll_wait(call, set, events, room, timeout, mask));
}

#undef OVER_RDMA_OR
