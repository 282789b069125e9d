/* Wrappers for every variant of write and send. */
#include "faces/preload/face.h"

#include <limits.h>

static ssize_t send_vector(int fd, const struct iovec *vector, int count, int flags, bool as_file)
{
	const struct msghdr message = { .msg_iov = (struct iovec *)vector, .msg_iovlen = (size_t)count };
	return route_send(fd, &message, flags, as_file);
}

static size_t size_of(const struct iovec *vector, size_t count)
{
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += vector[i].iov_len;
	return size;
}

INTERPOSE HOT ssize_t write(int fd, const void *buffer, size_t size)
{
	return OURS_OR(route_send_buffer(fd, buffer, size, 0, true), NEXT(write)(fd, buffer, size));
}

INTERPOSE HOT ssize_t writev(int fd, const struct iovec *vector, int count)
{
	return OURS_OR(send_vector(fd, vector, count, 0, true), NEXT(writev)(fd, vector, count));
}

INTERPOSE ssize_t pwritev2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
	if (offset == -1 && (flags & ~RWF_NOWAIT))
		shunt_plain_disable(fd, DISABLED_UNUSUAL_CALL);
	/* Unlike an empty message, an empty vector never reaches the socket. */
	bool is_plain = offset == -1 && !(flags & ~RWF_NOWAIT) && route_serves_by_messages(fd) && vector && count > 0 &&
	                count <= IOV_MAX && size_of(vector, (size_t)count) > 0;
	return OURS_OR(is_plain ? send_vector(fd, vector, count, flags ? MSG_DONTWAIT : 0, false) : NOT_OURS,
	               NEXT(pwritev2)(fd, vector, count, offset, flags));
}

INTERPOSE ssize_t pwritev64v2(int fd, const struct iovec *vector, int count, off64_t offset, int flags)
{
	return pwritev2(fd, vector, count, offset, flags);
}

INTERPOSE HOT ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
	return OURS_OR(route_send_buffer(fd, buffer, size, flags, false), NEXT(send)(fd, buffer, size, flags));
}

/* A connected TCP socket ignores the address. */
INTERPOSE ssize_t sendto(int fd, const void *buffer, size_t size, int flags, __CONST_SOCKADDR_ARG to, socklen_t to_size)
{
	bool is_refused = to.__sockaddr__ && to_size > sizeof(struct sockaddr_storage);
	return OURS_OR(is_refused ? NOT_OURS : route_send_buffer(fd, buffer, size, flags, false),
	               NEXT(sendto)(fd, buffer, size, flags, to, to_size));
}

INTERPOSE ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	if (message && message->msg_controllen && !leave_passed_to_kernel(message))
		return -1;
	return OURS_OR(route_send(fd, message, flags, false), NEXT(sendmsg)(fd, message, flags));
}

static int send_batch(int fd, struct mmsghdr *batch, unsigned count, int flags)
{
	int done = 0, outer_errno = errno;
	while ((unsigned)done < count && done < IOV_MAX) {
		ssize_t size = sendmsg(fd, &batch[done].msg_hdr, flags);
		if (size < 0 && done == 0)
			return -1;
		if (size < 0)
			break;
		batch[done].msg_len = (unsigned)size;
		const struct msghdr *sent = &batch[done++].msg_hdr;
		if ((size_t)size < size_of(sent->msg_iov, sent->msg_iovlen))
			break;
	}
	errno = outer_errno;
	return done;
}

INTERPOSE int sendmmsg(int fd, struct mmsghdr *batch, unsigned count, int flags)
{
	if (batch && route_serves_by_messages(fd))
		return send_batch(fd, batch, count, flags);
	for (unsigned i = 0; batch && i < count && i < IOV_MAX; i++)
		if (batch[i].msg_hdr.msg_controllen && !leave_passed_to_kernel(&batch[i].msg_hdr))
			return -1;
	return NEXT(sendmmsg)(fd, batch, count, flags);
}

INTERPOSE ssize_t sendfile(int fd, int file, off_t *offset, size_t count)
{
	return OURS_OR(route_send_file(fd, file, offset, count), NEXT(sendfile)(fd, file, offset, count));
}

INTERPOSE ssize_t sendfile64(int fd, int file, off64_t *offset, size_t count)
{
	return sendfile(fd, file, offset, count);
}
