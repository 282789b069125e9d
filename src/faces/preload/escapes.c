/* Wrappers for the calls after which a socket's bytes move where we cannot see them: inside libc (stdio, aio), or
 * inside the kernel (splice). */
#include "faces/preload/face.h"

INTERPOSE FILE *fdopen(int fd, const char *mode)
{
	return leave_to_kernel(fd, DISABLED_STDIO, "stdio") ? NEXT(fdopen)(fd, mode) : NULL;
}

INTERPOSE int vdprintf(int fd, const char *format, va_list arguments)
{
	return leave_to_kernel(fd, DISABLED_STDIO, "stdio") ? NEXT(vdprintf)(fd, format, arguments) : -1;
}

INTERPOSE int __vdprintf_chk(int fd, int flag, const char *format, va_list arguments)
{
	return leave_to_kernel(fd, DISABLED_STDIO, "stdio") ? NEXT(__vdprintf_chk)(fd, flag, format, arguments) : -1;
}

INTERPOSE int dprintf(int fd, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int result = vdprintf(fd, format, arguments);
	va_end(arguments);
	return result;
}

INTERPOSE int __dprintf_chk(int fd, int flag, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int result = __vdprintf_chk(fd, flag, format, arguments);
	va_end(arguments);
	return result;
}

INTERPOSE void backtrace_symbols_fd(void *const *addresses, int count, int fd)
{
	if (leave_to_kernel(fd, DISABLED_STDIO, "stdio"))
		NEXT(backtrace_symbols_fd)(addresses, count, fd);
}

INTERPOSE ssize_t splice(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t count, unsigned flags)
{
	return OURS_OR(route_splice(from, from_offset, to, to_offset, count, flags),
	               NEXT(splice)(from, from_offset, to, to_offset, count, flags));
}

INTERPOSE int aio_read(struct aiocb *request)
{
	return leave_to_kernel(request->aio_fildes, DISABLED_ASYNCHRONOUS, "aio") ? NEXT(aio_read)(request) : -1;
}

INTERPOSE int aio_write(struct aiocb *request)
{
	return leave_to_kernel(request->aio_fildes, DISABLED_ASYNCHRONOUS, "aio") ? NEXT(aio_write)(request) : -1;
}

INTERPOSE int lio_listio(int mode, struct aiocb *const requests[restrict], int count, struct sigevent *notice)
{
	for (int i = 0; i < count; i++)
		if (requests[i] && requests[i]->aio_lio_opcode != LIO_NOP &&
		    !leave_to_kernel(requests[i]->aio_fildes, DISABLED_ASYNCHRONOUS, "aio"))
			return -1;
	return NEXT(lio_listio)(mode, requests, count, notice);
}

_Static_assert(sizeof(struct aiocb) == sizeof(struct aiocb64), "the 64-bit forms are the same functions");

INTERPOSE int aio_read64(struct aiocb64 *request)
{
	return aio_read((struct aiocb *)request);
}

INTERPOSE int aio_write64(struct aiocb64 *request)
{
	return aio_write((struct aiocb *)request);
}

INTERPOSE int lio_listio64(int mode, struct aiocb64 *const requests[restrict], int count, struct sigevent *notice)
{
	return lio_listio(mode, (struct aiocb *const *)requests, count, notice);
}
