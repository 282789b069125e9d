/* shunt_sock_send and shunt_sock_receive, which move one buffer. Each tries the link's fast path for small messages,
 * then its fast path for any size, and then the slow path in transfer.c. */
#include "paths/fast_path.h"

#include "core/stream/sock.h"

static ssize_t as_libc_reports(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

static OUT_OF_LINE ssize_t send_slow_path(int fd, const void *buffer, size_t size, int flags)
{
	return as_libc_reports(sock_transfer_buffer(fd, buffer, size, flags, POLLOUT));
}

static OUT_OF_LINE ssize_t receive_slow_path(int fd, void *buffer, size_t size, int flags)
{
	return as_libc_reports(sock_transfer_buffer(fd, buffer, size, flags, POLLIN));
}

/* Returns the socket, protected by a hazard pointer, if its link's fast path may be tried. Otherwise returns NULL. */
static ALWAYS_INLINE struct sock *protect_for_fast_path(int fd, struct link **link)
{
	struct sock *sock = (struct sock *)handle_protect(fd, HANDLE_SOCK);
	if (unlikely(!sock))
		return NULL;
	/* Acquire, paired with the release in sock_take_handshake: the link is fully initialised. */
	*link = atomic_load_explicit(&sock->fast_link, memory_order_acquire);
	if (likely(*link && stats_slot_is_open(&sock->stats_slot)))
		return sock;
	hazard_end();
	return NULL;
}

static OUT_OF_LINE ssize_t finish_with_deferred_work(struct link *link, size_t size)
{
	link_do_deferred_work(link, size);
	hazard_end();
	return (ssize_t)size;
}

typedef ssize_t sender(int fd, const void *buffer, size_t size, int flags);

static ALWAYS_INLINE ssize_t try_fast_send(int fd, const void *buffer, size_t size, int flags, enum fast_case which,
                                           sender *otherwise)
{
	struct link *link;
	struct sock *sock = likely(buffer) ? protect_for_fast_path(fd, &link) : NULL;
	if (unlikely(!sock))
		return send_slow_path(fd, buffer, size, flags);
	enum written written = link_write_fast(link, buffer, size, which);
	if (likely(written != NOT_WRITTEN))
		stats_slot_count_open(&sock->stats_slot, FLOW_SENT, size);
	if (unlikely(written == WRITTEN_WITH_DEFERRED_WORK))
		return finish_with_deferred_work(link, size);
	hazard_end();
	return likely(written == WRITTEN) ? (ssize_t)size : otherwise(fd, buffer, size, flags);
}

static OUT_OF_LINE ssize_t send_any(int fd, const void *buffer, size_t size, int flags)
{
	return try_fast_send(fd, buffer, size, flags, FAST_ANY, send_slow_path);
}

ssize_t shunt_sock_send(int fd, const void *buffer, size_t size, int flags)
{
	return try_fast_send(fd, buffer, size, flags, FAST_SMALL, send_any);
}

static OUT_OF_LINE ssize_t fail_with_eagain(void)
{
	pthread_testcancel(); /* a thread that spins on this call can be cancelled, as on a kernel socket */
	return as_libc_reports(-EAGAIN);
}

typedef ssize_t receiver(int fd, void *buffer, size_t size, int flags);

static ALWAYS_INLINE ssize_t try_fast_receive(int fd, void *buffer, size_t size, int flags, enum fast_case which,
                                              receiver *otherwise)
{
	struct link *link;
	struct sock *sock =
		likely(buffer && !(flags & (MSG_PEEK | MSG_WAITALL))) ? protect_for_fast_path(fd, &link) : NULL;
	if (unlikely(!sock))
		return receive_slow_path(fd, buffer, size, flags);
	ssize_t got = link_read_fast(link, buffer, size, which);
	if (likely(got > 0)) {
		stats_slot_count_open(&sock->stats_slot, FLOW_RECEIVED, (size_t)got);
		hazard_end();
		return got;
	}
	bool may_block = sock_may_block(sock, flags);
	hazard_end();
	if (got == 0)
		return otherwise(fd, buffer, size, flags);
	return may_block ? receive_slow_path(fd, buffer, size, flags) : fail_with_eagain();
}

static OUT_OF_LINE ssize_t receive_any(int fd, void *buffer, size_t size, int flags)
{
	return try_fast_receive(fd, buffer, size, flags, FAST_ANY, receive_slow_path);
}

ssize_t shunt_sock_receive(int fd, void *buffer, size_t size, int flags)
{
	return try_fast_receive(fd, buffer, size, flags, FAST_SMALL, receive_any);
}
