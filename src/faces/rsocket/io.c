/* The r* calls that move bytes. */
#include <limits.h>

#include "faces/rsocket/face.h"

ssize_t rsend(int socket, const void *buf, size_t len, int flags)
{
	return shunt_sock_send(socket, buf, len, flags);
}

ssize_t rrecv(int socket, void *buf, size_t len, int flags)
{
	return shunt_sock_receive(socket, buf, len, flags);
}

ssize_t rwrite(int socket, const void *buf, size_t count)
{
	return shunt_sock_send(socket, buf, count, 0);
}

ssize_t rread(int socket, void *buf, size_t count)
{
	return shunt_sock_receive(socket, buf, count, 0);
}

static int check_message(const struct msghdr *message)
{
	if (!message || (message->msg_iovlen > 0 && !message->msg_iov))
		return -EFAULT;
	if (message->msg_control && message->msg_controllen > 0)
		return -ENOTSUP;
	return message->msg_iovlen > IOV_MAX ? -EMSGSIZE : 0;
}

static ssize_t send_message(int socket, const struct msghdr *message, int flags)
{
	int error = check_message(message);
	return size_or_errno(error ? error : shunt_sock_send_message(socket, message, flags));
}

static ssize_t receive_message(int socket, struct msghdr *message, int flags)
{
	int error = check_message(message);
	return size_or_errno(error ? error : shunt_sock_receive_message(socket, message, flags));
}

ssize_t rsendmsg(int socket, const struct msghdr *msg, int flags)
{
	return send_message(socket, msg, flags);
}

ssize_t rrecvmsg(int socket, struct msghdr *msg, int flags)
{
	return receive_message(socket, msg, flags);
}

ssize_t rwritev(int socket, const struct iovec *iov, int iovcnt)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt };
	return message.msg_iovlen > IOV_MAX ? size_or_errno(-EINVAL) : send_message(socket, &message, 0);
}

ssize_t rreadv(int socket, const struct iovec *iov, int iovcnt)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt };
	return message.msg_iovlen > IOV_MAX ? size_or_errno(-EINVAL) : receive_message(socket, &message, 0);
}

ssize_t rsendto(int socket, const void *buf, size_t len, int flags, const struct sockaddr *dest_addr, socklen_t addrlen)
{
	struct iovec piece = { (void *)buf, len };
	struct msghdr message = { (void *)dest_addr, addrlen, .msg_iov = &piece, .msg_iovlen = 1 };
	return send_message(socket, &message, flags);
}

ssize_t rrecvfrom(int socket, void *buf, size_t len, int flags, struct sockaddr *src_addr, socklen_t *addrlen)
{
	struct iovec piece = { buf, len };
	struct msghdr message = { src_addr, src_addr && addrlen ? *addrlen : 0, .msg_iov = &piece, .msg_iovlen = 1 };
	ssize_t result = receive_message(socket, &message, flags);
	if (result >= 0 && src_addr && addrlen)
		*addrlen = message.msg_namelen;
	return result;
}
