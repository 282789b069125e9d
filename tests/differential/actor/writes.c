/* Every way to write. */
#include "actor/actor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static long by_write(const struct order *order, struct outcome *outcome)
{
	return write(fd_of(order), buffer(), order->size);
}

static long by_send(const struct order *order, struct outcome *outcome)
{
	return send(fd_of(order), buffer(), order->size, order->flags);
}

static long by_sendto(const struct order *order, struct outcome *outcome)
{
	return sendto(fd_of(order), buffer(), order->size, order->flags, NULL, 0);
}

static long by_writev(const struct order *order, struct outcome *outcome)
{
	return writev(fd_of(order), buffer_pieces(order->size), PIECES);
}

static long by_pwritev2(const struct order *order, struct outcome *outcome)
{
	return pwritev2(fd_of(order), buffer_pieces(order->size), PIECES, -1, 0);
}

static long by_pwritev64v2(const struct order *order, struct outcome *outcome)
{
	return pwritev64v2(fd_of(order), buffer_pieces(order->size), PIECES, -1,
	                   order->flags & MSG_DONTWAIT ? RWF_NOWAIT : 0);
}

static long by_sendmsg(const struct order *order, struct outcome *outcome)
{
	struct msghdr header = { .msg_iov = buffer_pieces(order->size), .msg_iovlen = PIECES };
	return sendmsg(fd_of(order), &header, order->flags);
}

static long by_sendmmsg(const struct order *order, struct outcome *outcome)
{
	struct mmsghdr batch[2];
	return batch_total(outcome, batch, sendmmsg(fd_of(order), batch, buffer_batch(order, batch), order->flags));
}

static long by_syscall_write(const struct order *order, struct outcome *outcome)
{
	return syscall(SYS_write, fd_of(order), buffer(), order->size);
}

static long by_syscall_sendto(const struct order *order, struct outcome *outcome)
{
	return syscall(SYS_sendto, fd_of(order), buffer(), order->size, order->flags, NULL, 0);
}

static int file_of_bytes(const struct order *order)
{
	int file = memfd_create("bytes", MFD_CLOEXEC);
	if (file < 0 || pwrite(file, buffer(), order->size, 0) != (ssize_t)order->size)
		give_up("a file to send");
	return file;
}

static long after_closing(int fd, long result)
{
	int error = errno;
	close(fd);
	errno = error;
	return result;
}

/* Asks for more than the file has, and uses the file's own position. */
static long by_sendfile(const struct order *order, struct outcome *outcome)
{
	int file = file_of_bytes(order);
	long result = sendfile(fd_of(order), file, NULL, order->size + 1);
	off_t position = lseek(file, 0, SEEK_CUR);
	digest(outcome, &position, sizeof position);
	return after_closing(file, result);
}

static long by_sendfile64(const struct order *order, struct outcome *outcome)
{
	int file = file_of_bytes(order);
	off64_t positions[2] = { 0 };
	long result = sendfile64(fd_of(order), file, &positions[0], order->size);
	positions[1] = lseek(file, 0, SEEK_CUR);
	digest(outcome, positions, sizeof positions);
	return after_closing(file, result);
}

static long by_fwrite(const struct order *order, struct outcome *outcome)
{
	return (long)fwrite(buffer(), 1, order->size, actor_file(order->slot));
}

static long by_dprintf(const struct order *order, struct outcome *outcome)
{
	/* More would take several writes. */
	return dprintf(fd_of(order), "%.*s", order->size < 1000 ? (int)order->size : 1000, buffer());
}

static long by_splice(const struct order *order, struct outcome *outcome)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0 || write(ends[1], buffer(), order->size) != (ssize_t)order->size)
		give_up("a pipe to splice");
	close(ends[1]);
	return after_closing(ends[0], splice(ends[0], NULL, fd_of(order), NULL, order->size, 0));
}

const struct form write_forms[] = {
	[FORM_PLAIN] = { "write", by_write, 0 },
	{ "send", by_send, TAKES_FLAGS },
	{ "sendto", by_sendto, TAKES_FLAGS },
	{ "writev", by_writev, 0 },
	{ "pwritev2", by_pwritev2, 0 },
	{ "pwritev64v2", by_pwritev64v2, TAKES_NOWAIT },
	{ "sendmsg", by_sendmsg, TAKES_FLAGS },
	{ "sendmmsg", by_sendmmsg, TAKES_FLAGS | IS_BATCH },
	{ "syscall SYS_write", by_syscall_write, 0 },
	{ "syscall SYS_sendto", by_syscall_sendto, TAKES_FLAGS },
	{ "sendfile", by_sendfile, 0 },
	{ "sendfile64", by_sendfile64, 0 },
	{ "fwrite", by_fwrite, IS_UNUSUAL | USES_STDIO },
	{ "dprintf", by_dprintf, IS_UNUSUAL | USES_STDIO },
	{ "splice to", by_splice, IS_UNUSUAL },
	{ 0 },
};
