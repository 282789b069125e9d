/* Another preload, which comes after shunt's. Each function reaches libc's in a different one of the usual ways. */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

#define IN_LIBC(name) ((__typeof__(name) *)dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), #name))

int __close(int fd);

atomic_int interposed_calls;

int dup(int fd)
{
	interposed_calls++;
	return IN_LIBC(dup)(fd);
}

/* By another name for the function, which shunt's preload turns back into this one. */
int fcntl(int fd, int command, ...)
{
	va_list rest;
	va_start(rest, command);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	interposed_calls++;
	return IN_LIBC(fcntl64)(fd, command, argument);
}

int pipe(int ends[2])
{
	interposed_calls++;
	return ((__typeof__(pipe) *)dlsym(RTLD_NEXT, "pipe"))(ends);
}

int close(int fd)
{
	interposed_calls++;
	return __close(fd);
}
