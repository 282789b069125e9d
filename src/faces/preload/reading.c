/* Wrappers for every variant of read and recv. */
#include "faces/preload/face.h"

#include <limits.h>

#include "base/clock.h"

static ssize_t receive_vector(int fd, const struct iovec *vector, int count, int flags)
{
	struct msghdr message = { .msg_iov = (struct iovec *)vector, .msg_iovlen = (size_t)count };
	return route_receive(fd, &message, flags, true);
}

INTERPOSE HOT ssize_t read(int fd, void *buffer, size_t size)
{
	return OURS_OR(route_receive_buffer(fd, buffer, size, 0, true), NEXT(read)(fd, buffer, size));
}

INTERPOSE ssize_t readv(int fd, const struct iovec *vector, int count)
{
	return OURS_OR(receive_vector(fd, vector, count, 0), NEXT(readv)(fd, vector, count));
}

INTERPOSE ssize_t preadv2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
	if (offset == -1 && (flags & ~RWF_NOWAIT))
		shunt_plain_disable(fd, DISABLED_UNUSUAL_CALL);
	bool is_plain = offset == -1 && !(flags & ~RWF_NOWAIT) && route_serves_by_messages(fd);
	/* With no flag at all the core would call readv, which the seccomp filters have not been checked for. So pass
	 * MSG_NOSIGNAL, which a read ignores. */
	return OURS_OR(is_plain ? receive_vector(fd, vector, count, flags ? MSG_DONTWAIT : MSG_NOSIGNAL) : NOT_OURS,
	               NEXT(preadv2)(fd, vector, count, offset, flags));
}

INTERPOSE ssize_t preadv64v2(int fd, const struct iovec *vector, int count, off64_t offset, int flags)
{
	return preadv2(fd, vector, count, offset, flags);
}

INTERPOSE HOT ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *from_size)
{
	ssize_t count = route_receive_buffer(fd, buffer, size, flags, false);
	if (count >= 0 && from.__sockaddr__ && from_size)
		*from_size = 0; /* TCP names no sender */
	return OURS_OR(count, NEXT(recvfrom)(fd, buffer, size, flags, from, from_size));
}

INTERPOSE HOT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
	return OURS_OR(route_receive_buffer(fd, buffer, size, flags, false), NEXT(recv)(fd, buffer, size, flags));
}

static ssize_t receive_by_libc(int fd, struct msghdr *message, int flags)
{
	before_receiving(fd, message);
	return note_received(message, NEXT(recvmsg)(fd, message, flags));
}

INTERPOSE ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	return OURS_OR(route_receive(fd, message, flags, false), receive_by_libc(fd, message, flags));
}

static int receive_batch(int fd, struct mmsghdr *batch, unsigned count, int flags, struct timespec *timeout)
{
	if (!route_serves_by_messages(fd) || !batch || count == 0 ||
	    (timeout && (timeout->tv_sec < 0 || (unsigned long)timeout->tv_nsec >= SECOND)))
		return NOT_OURS;
	/* Unlike any other read, recvmmsg reports the socket's error ahead of its bytes. */
	int error = 0;
	if (!(flags & MSG_ERRQUEUE))
		shunt_plain_get_option(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	if (error)
		return -error;
	uint64_t deadline = timeout ? deadline_after(duration_of_timespec(timeout)) : NEVER;
	int done = 0;
	while ((unsigned)done < count && done < IOV_MAX) {
		int each = (flags & ~MSG_WAITFORONE) | (done && (flags & MSG_WAITFORONE) ? MSG_DONTWAIT : 0);
		ssize_t size = done ? route_receive(fd, &batch[done].msg_hdr, each, false)
		                    : route_receive_first(fd, &batch->msg_hdr, each);
		/* Not libc's recvmmsg, which would report a reset that is being hidden. */
		if (size == NOT_OURS && (flags & MSG_OOB) &&
		    (size = NEXT(recvmsg)(fd, &batch[done].msg_hdr, flags)) < 0)
			size = -errno;
		if (size < 0 && done == 0)
			return (int)size;
		if (size < 0) {
			shunt_plain_keep_error(fd, (int)size);
			break;
		}
		batch[done++].msg_len = (unsigned)size;
		/* As in the kernel, the time is looked at only between messages. */
		if (deadline != NEVER && timespec_or_null(time_until(deadline), timeout) && !timeout->tv_sec &&
		    !timeout->tv_nsec)
			break;
	}
	return done;
}

static int receive_batch_by_libc(int fd, struct mmsghdr *batch, unsigned count, int flags, struct timespec *timeout)
{
	before_receiving_batch(fd, batch, count);
	return note_received_batch(batch, NEXT(recvmmsg)(fd, batch, count, flags, timeout));
}

INTERPOSE int recvmmsg(int fd, struct mmsghdr *batch, unsigned count, int flags, struct timespec *timeout)
{
	return OURS_OR(receive_batch(fd, batch, count, flags, timeout),
	               receive_batch_by_libc(fd, batch, count, flags, timeout));
}

INTERPOSE ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return read(fd, buffer, size);
}

INTERPOSE ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
	if (size > room)
		__chk_fail();
	return recv(fd, buffer, size, flags);
}

INTERPOSE ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
                                 socklen_t *from_size)
{
	if (size > room)
		__chk_fail();
	return recvfrom(fd, buffer, size, flags, from, from_size);
}
