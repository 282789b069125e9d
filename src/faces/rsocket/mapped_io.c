/* riomap, riounmap and riowrite. */
#include "faces/rsocket/face.h"

off_t riomap(int socket, void *buf, size_t len, int prot, int flags, off_t offset)
{
	(void)flags;
	off_t chosen = offset == -1 ? (off_t)(uintptr_t)buf : offset;
	int error = prot == PROT_WRITE || prot == PROT_NONE
	                    ? shunt_sock_map(socket, buf, len, prot == PROT_WRITE, (uint64_t)chosen)
	                    : -EINVAL;
	return error ? int_or_errno(error) : chosen;
}

int riounmap(int socket, void *buf, size_t len)
{
	return int_or_errno(shunt_sock_unmap(socket, buf, len));
}

size_t riowrite(int socket, const void *buf, size_t count, off_t offset, int flags)
{
	return (size_t)size_or_errno(shunt_sock_write_mapped(socket, buf, count, (uint64_t)offset, flags));
}
