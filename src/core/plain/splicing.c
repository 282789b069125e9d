/* splice, which only the kernel can do. A socket that is used so leaves shared memory for good, and what remains in its
 * ring is copied to the pipe. */
#include <sys/stat.h>

#include "core/plain/session/session.h"

/* Disables the socket. Returns false if the kernel has all of its bytes, and its ending. */
static bool has_bytes_outside_kernel(int fd)
{
	struct tcp_end *end = end_hold(fd);
	if (!end)
		return false;
	end_disable_serving(end, fd, DISABLED_SPLICE);
	bool has = end->session || *end_error(end); /* even a drained session may have a reset to hide */
	end_release(end);
	return has;
}

static void prepare_to_send(int fd)
{
	struct tcp_end *end = end_hold(fd);
	if (end) {
		end_disable_for_send(end, fd, DISABLED_SPLICE);
		end_release(end);
	}
}

static bool is_pipe_for_writing(int fd)
{
	struct stat status = { 0 };
	return sys(SYS_fstat, fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
	       (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. Bytes leave the socket only once they are in the
 * pipe. */
static ssize_t copy_piece(int from, int to, size_t count, bool may_wait_for_pipe, bool may_wait_for_socket)
{
	char bytes[PIPE_BUF];
	if (!may_wait_for_pipe && !sys_poll_now(to, POLLOUT))
		return -EAGAIN;
	ssize_t size = shunt_plain_receive_buffer(from, bytes, min_size(count, sizeof bytes),
	                                          MSG_PEEK | (may_wait_for_socket ? 0 : MSG_DONTWAIT), true);
	if (size > 0)
		size = sys_size(SYS_write, to, bytes, size);
	return size > 0 ? shunt_plain_receive_buffer(from, bytes, (size_t)size, MSG_DONTWAIT, true) : size;
}

ssize_t shunt_plain_splice(int from, const void *from_offset, int to, const void *to_offset, size_t count,
                           unsigned flags)
{
	prepare_to_send(to);
	if (!has_bytes_outside_kernel(from) || from_offset || to_offset || count == 0 || !is_pipe_for_writing(to))
		return NOT_OURS;
	ssize_t size = copy_piece(from, to, count, !(flags & SPLICE_F_NONBLOCK), true);
	size_t done = 0;
	while (size > 0 && (done += (size_t)size) < count && has_bytes_outside_kernel(from))
		size = copy_piece(from, to, count - done, false, false);
	if (done > 0 && size < 0)
		shunt_plain_keep_error(from, (int)size);
	return done > 0 ? (ssize_t)done : size;
}
