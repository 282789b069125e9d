/* Every way to read. */
#include "actor/actor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags, __SOCKADDR_ARG from,
                       socklen_t *length);

static long by_read(const struct order *order, struct outcome *outcome)
{
	return read(fd_of(order), buffer(), order->size);
}

static long by_recv(const struct order *order, struct outcome *outcome)
{
	return recv(fd_of(order), buffer(), order->size, order->flags);
}

static long by_read_chk(const struct order *order, struct outcome *outcome)
{
	return __read_chk(fd_of(order), buffer(), order->size, FLOOD_MAX);
}

static long by_recv_chk(const struct order *order, struct outcome *outcome)
{
	return __recv_chk(fd_of(order), buffer(), order->size, FLOOD_MAX, order->flags);
}

static long by_recvfrom(const struct order *order, struct outcome *outcome)
{
	struct sockaddr from;
	socklen_t length = sizeof from;
	long result = recvfrom(fd_of(order), buffer(), order->size, order->flags, &from, &length);
	digest(outcome, &length, sizeof length);
	return result;
}

static long by_recvfrom_chk(const struct order *order, struct outcome *outcome)
{
	return __recvfrom_chk(fd_of(order), buffer(), order->size, FLOOD_MAX, order->flags, NULL, NULL);
}

static long by_readv(const struct order *order, struct outcome *outcome)
{
	return readv(fd_of(order), buffer_pieces(order->size), PIECES);
}

static long by_preadv2(const struct order *order, struct outcome *outcome)
{
	return preadv2(fd_of(order), buffer_pieces(order->size), PIECES, -1, 0);
}

static long by_preadv64v2(const struct order *order, struct outcome *outcome)
{
	return preadv64v2(fd_of(order), buffer_pieces(order->size), PIECES, -1,
	                  order->flags & MSG_DONTWAIT ? RWF_NOWAIT : 0);
}

static void digest_header(struct outcome *outcome, const struct msghdr *header)
{
	size_t fields[] = { header->msg_namelen, header->msg_controllen, (size_t)header->msg_flags };
	digest(outcome, fields, sizeof fields);
}

static long by_recvmsg(const struct order *order, struct outcome *outcome)
{
	struct sockaddr from;
	struct cmsghdr control[4];
	struct msghdr header = { &from, sizeof from, buffer_pieces(order->size), PIECES, control, sizeof control, -1 };
	long result = recvmsg(fd_of(order), &header, order->flags);
	digest_header(outcome, &header);
	return result;
}

static long by_recvmmsg(const struct order *order, struct outcome *outcome)
{
	struct mmsghdr batch[2];
	int count = recvmmsg(fd_of(order), batch, buffer_batch(order, batch), order->flags | MSG_WAITFORONE, NULL);
	for (int i = 0; i < count; i++)
		digest_header(outcome, &batch[i].msg_hdr);
	return batch_total(outcome, batch, count);
}

static long by_syscall_read(const struct order *order, struct outcome *outcome)
{
	return syscall(SYS_read, fd_of(order), buffer(), order->size);
}

static long by_syscall_recvfrom(const struct order *order, struct outcome *outcome)
{
	return syscall(SYS_recvfrom, fd_of(order), buffer(), order->size, order->flags, NULL, NULL);
}

/* The unusual forms are given only bytes that are there. */
static long by_fread(const struct order *order, struct outcome *outcome)
{
	return (long)fread(buffer(), 1, order->size, actor_file(order->slot));
}

static long by_splice(const struct order *order, struct outcome *outcome)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		give_up("pipe2");
	size_t done = 0;
	while (done < order->size) { /* how much fits in a pipe depends on the segments */
		ssize_t moved = splice(fd_of(order), NULL, ends[1], NULL, order->size - done, 0);
		if (moved <= 0 || read(ends[0], buffer() + done, (size_t)moved) != moved)
			break;
		done += (size_t)moved;
	}
	close(ends[0]);
	close(ends[1]);
	return (long)done;
}

const struct form read_forms[] = {
	[FORM_PLAIN] = { "read", by_read, 0 },
	[FORM_RECV] = { "recv", by_recv, TAKES_FLAGS },
	{ "__read_chk", by_read_chk, 0 },
	{ "__recv_chk", by_recv_chk, TAKES_FLAGS },
	{ "recvfrom", by_recvfrom, TAKES_FLAGS },
	{ "__recvfrom_chk", by_recvfrom_chk, TAKES_FLAGS },
	{ "readv", by_readv, 0 },
	{ "preadv2", by_preadv2, 0 },
	{ "preadv64v2", by_preadv64v2, TAKES_NOWAIT },
	{ "recvmsg", by_recvmsg, TAKES_FLAGS },
	{ "recvmmsg", by_recvmmsg, TAKES_FLAGS },
	{ "syscall SYS_read", by_syscall_read, 0 },
	{ "syscall SYS_recvfrom", by_syscall_recvfrom, TAKES_FLAGS },
	{ "fread", by_fread, IS_UNUSUAL | USES_STDIO },
	{ "splice from", by_splice, IS_UNUSUAL },
	{ 0 },
};

/* How much of a backlog each read finds is not specified, so only the sum is given. */
static long drain(const struct order *order, struct outcome *outcome)
{
	size_t total = 0;
	while (total < order->size) {
		if (poll(&(struct pollfd){ fd_of(order), POLLIN, 0 }, 1, FOREVER) < 0)
			return -1;
		ssize_t size = read(fd_of(order), buffer() + total, order->size - total);
		if (size < 0)
			return -1;
		if (size == 0)
			break;
		total += (size_t)size;
	}
	return (long)total;
}

const struct form drain_forms[] = { { "read the backlog of", drain, 0 }, { 0 } };
