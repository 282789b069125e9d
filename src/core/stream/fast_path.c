/* Sending and receiving one buffer, which first try the link's short cuts. */
#include "paths/fast_path.h"

#include "core/stream/sock.h"

static ssize_t as_libc_reports(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

static OUT_OF_LINE ssize_t send_slowly(int fd, const void *buffer, size_t size, int flags)
{
	return as_libc_reports(sock_transfer_buffer(fd, buffer, size, flags, POLLOUT));
}

static OUT_OF_LINE ssize_t receive_slowly(int fd, void *buffer, size_t size, int flags)
{
	return as_libc_reports(sock_transfer_buffer(fd, buffer, size, flags, POLLIN));
}

/* The socket, borrowed, if its short cuts may be tried. Else NULL. */
static ALWAYS_INLINE struct sock *borrow_for_fast_path(int fd, struct link **link)
{
	struct sock *sock = (struct sock *)handle_borrow(fd, HANDLE_SOCK);
	if (unlikely(!sock))
		return NULL;
	/* Acquire, paired with the release in sock_take_handshake: the link is whole. */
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

static ALWAYS_INLINE ssize_t send_by_cut(int fd, const void *buffer, size_t size, int flags, enum fast_case which,
                                         sender *otherwise)
{
	struct link *link;
	struct sock *sock = likely(buffer) ? borrow_for_fast_path(fd, &link) : NULL;
	if (unlikely(!sock))
		return send_slowly(fd, buffer, size, flags);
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
	return send_by_cut(fd, buffer, size, flags, FAST_ANY, send_slowly);
}

ssize_t shunt_sock_send(int fd, const void *buffer, size_t size, int flags)
{
	return send_by_cut(fd, buffer, size, flags, FAST_SMALL, send_any);
}

static OUT_OF_LINE ssize_t give_up(void)
{
	pthread_testcancel(); /* a thread that spins on us can be cancelled, as it can on a kernel socket */
	return as_libc_reports(-EAGAIN);
}

typedef ssize_t receiver(int fd, void *buffer, size_t size, int flags);

static ALWAYS_INLINE ssize_t receive_by_cut(int fd, void *buffer, size_t size, int flags, enum fast_case which,
                                            receiver *otherwise)
{
	struct link *link;
	struct sock *sock =
		likely(buffer && !(flags & (MSG_PEEK | MSG_WAITALL))) ? borrow_for_fast_path(fd, &link) : NULL;
	if (unlikely(!sock))
		return receive_slowly(fd, buffer, size, flags);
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
	return may_block ? receive_slowly(fd, buffer, size, flags) : give_up();
}

static OUT_OF_LINE ssize_t receive_any(int fd, void *buffer, size_t size, int flags)
{
	return receive_by_cut(fd, buffer, size, flags, FAST_ANY, receive_slowly);
}

ssize_t shunt_sock_receive(int fd, void *buffer, size_t size, int flags)
{
	return receive_by_cut(fd, buffer, size, flags, FAST_SMALL, receive_any);
}
