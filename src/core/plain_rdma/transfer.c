/* send, recv and sendfile, with TCP's results where those of rsockets differ. */
#include "core/plain_rdma/plain_rdma.h"

#include <stdlib.h>

enum { DISCARD_PIECE = 4 * KIB, FILE_PIECE = 64 * KIB, FILE_CALL_MAX = 0x7ffff000 };

/* stream_transfer, except that the caller keeps its reference to the socket. */
static ssize_t move(struct sock *sock, struct iov_cursor *cursor, unsigned event, int flags)
{
	handle_hold_again(&sock->handle);
	ssize_t result = stream_transfer(sock, cursor, NULL, event, flags);
	if (result > 0 && !(flags & MSG_PEEK))
		report_count(STATS_RDMA, 0, event == POLLOUT ? (size_t)result : 0,
		             event == POLLIN ? (size_t)result : 0);
	return result < 0 && plain_rdma_of(sock)->is_handed_back ? NOT_OVER_RDMA : result;
}

/* TCP reports a reset once. After that, and after the peer's orderly close, the pipe is broken. */
static bool is_broken_pipe(struct sock *sock, ssize_t error, bool error_was_reported)
{
	if (error == -EPIPE || error == -ENOTCONN)
		return true;
	if (sock_state(sock) != SOCK_CONNECTED || sock->dial_epoch != process_epoch)
		return false;
	if (link_ended(sock->link) & ENDED_IN_ERROR)
		return error_was_reported;
	if (error == -ECONNRESET)
		link_end(sock->link, ENDED_WRITING);
	return error == -ECONNRESET;
}

static ssize_t send_bytes(struct sock *sock, struct iov_cursor *from, int flags)
{
	bool error_was_reported = sock_state(sock) == SOCK_CONNECTED && sock->link->status->error_reported;
	ssize_t result = move(sock, from, POLLOUT, flags & MSG_DONTWAIT);
	return result < 0 && is_broken_pipe(sock, result, error_was_reported) ? -EPIPE : result;
}

/* Raises SIGPIPE as TCP would. Call it with no lock or reference held, since the handler may never return. */
static ssize_t signal_if_broken(ssize_t result, int flags)
{
	if (result == -EPIPE && !(flags & MSG_NOSIGNAL))
		sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), SIGPIPE);
	return result;
}

static struct sock *hold_stream(int fd)
{
	struct sock *sock = plain_rdma_hold(fd);
	if (!sock || sock_state(sock) != SOCK_LISTENING)
		return sock;
	sock_release(sock);
	return NULL;
}

static int open_cursor(struct iov_cursor *cursor, const struct msghdr *message)
{
	if (!message || (message->msg_iovlen > 0 && !message->msg_iov))
		return -EFAULT;
	if (message->msg_iovlen > IOV_MAX)
		return -EMSGSIZE;
	return iov_of_vector(cursor, message->msg_iov, message->msg_iovlen) ? 0 : -EINVAL;
}

static ssize_t send_message(struct sock *sock, const struct msghdr *message, int flags)
{
	struct iov_cursor from;
	int error = open_cursor(&from, message);
	if (error || iov_lacks_buffer(message->msg_iov, message->msg_iovlen))
		return error ? error : -EFAULT;
	if (flags & MSG_FASTOPEN)
		return -EISCONN;
	return flags & MSG_OOB ? refuse_use("urgent data") : send_bytes(sock, &from, flags);
}

ssize_t shunt_plain_rdma_send(int fd, const struct msghdr *message, int flags)
{
	struct sock *sock = hold_stream(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	pthread_testcancel();
	result = send_message(sock, message, flags);
	pthread_cleanup_pop(true);
	return signal_if_broken(result, flags);
}

/* MSG_TRUNC, which on TCP counts bytes without copying them. */
static OUT_OF_LINE ssize_t discard(struct sock *sock, size_t count, int flags)
{
	char scratch[DISCARD_PIECE];
	size_t done = 0;
	ssize_t result;
	do {
		struct iov_cursor to = iov_of_buffer(scratch, min_size(count - done, sizeof scratch));
		result = move(sock, &to, POLLIN, done > 0 && !(flags & MSG_WAITALL) ? MSG_DONTWAIT : flags);
		done += result > 0 ? (size_t)result : 0;
	} while (result > 0 && done < count && !(flags & MSG_PEEK));
	if (done > 0 && (flags & MSG_PEEK))
		done = min_size(count, rc_unread(sock->link));
	return done > 0 ? (ssize_t)done : result;
}

static ssize_t receive_message(struct sock *sock, struct msghdr *message, int flags)
{
	struct iov_cursor to;
	int error = open_cursor(&to, message), stream_flags = flags & (MSG_DONTWAIT | MSG_PEEK | MSG_WAITALL);
	if (error)
		return error;
	if (flags & (MSG_OOB | MSG_ERRQUEUE)) /* there is never urgent data or a queued error */
		return flags & MSG_ERRQUEUE ? -EAGAIN : -EINVAL;
	ssize_t result = flags & MSG_TRUNC ? discard(sock, to.left, stream_flags)
	                 : iov_lacks_buffer(message->msg_iov, message->msg_iovlen)
	                         ? -EFAULT
	                         : move(sock, &to, POLLIN, stream_flags);
	if (result >= 0) {
		message->msg_namelen = 0;
		message->msg_controllen = 0;
		message->msg_flags = 0;
	}
	return result;
}

ssize_t shunt_plain_rdma_receive(int fd, struct msghdr *message, int flags)
{
	struct sock *sock = hold_stream(fd);
	if (!sock)
		return NOT_OVER_RDMA;
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	pthread_testcancel();
	result = receive_message(sock, message, flags);
	pthread_cleanup_pop(true);
	return result;
}

/* Reads with pread, so that bytes which the link does not take are not consumed from the file. */
static OUT_OF_LINE ssize_t copy_file(struct sock *sock, int file, off_t position, size_t count, char *buffer)
{
	size_t done = 0;
	ssize_t got, result;
	do {
		got = result =
			sys_size(SYS_pread64, file, buffer, min_size(count - done, FILE_PIECE), position + (off_t)done);
		if (got > 0) {
			struct iov_cursor from = iov_of_buffer(buffer, (size_t)got);
			result = send_bytes(sock, &from, 0);
		}
		done += result > 0 ? (size_t)result : 0;
	} while (result > 0 && result == got && done < count);
	return done > 0 ? (ssize_t)done : result == -EISDIR ? -EINVAL : result;
}

static ssize_t copy_through_buffer(struct sock *sock, int file, off_t position, size_t count)
{
	char *buffer = malloc(FILE_PIECE);
	if (!buffer)
		return -ENOMEM;
	ssize_t result;
	pthread_cleanup_push(free, buffer);
	result = copy_file(sock, file, position, count, buffer);
	pthread_cleanup_pop(true);
	return result;
}

static ssize_t send_file(struct sock *sock, int file, off_t *offset, size_t count)
{
	off_t position = offset ? *offset : sys_size(SYS_lseek, file, 0, SEEK_CUR);
	if (position < 0)
		return offset || position == -ESPIPE ? -EINVAL : position;
	ssize_t result = copy_through_buffer(sock, file, position, min_size(count, FILE_CALL_MAX));
	if (result > 0 && offset)
		*offset = position + result;
	else if (result > 0)
		sys_size(SYS_lseek, file, position + result, SEEK_SET);
	return result;
}

ssize_t shunt_plain_rdma_send_file(int fd, int file, off_t *offset, size_t count)
{
	int error = shunt_plain_rdma_leave_to_kernel(file, "sendfile from it");
	struct sock *sock = error ? NULL : hold_stream(fd);
	if (!sock)
		return error ? error : NOT_OVER_RDMA;
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	result = send_file(sock, file, offset, count);
	pthread_cleanup_pop(true);
	return signal_if_broken(result, 0);
}
