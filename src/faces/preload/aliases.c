/* The second names under which libc exports some of our functions. */
#include "faces/preload/face.h"

/* A later preload may reach libc's write by calling __write. Our write would call that preload again, without end, so
 * an alias is ours only while both names lead to the same function. */
#define TARGET(alias, name) (next_function(LIBC_##alias) == next_function(LIBC_##name) ? (name) : NEXT(alias))

// NOLINTBEGIN(bugprone-macro-parentheses): the columns are a type, and lists with parentheses of their own
#define ALIAS(alias, name, type, parameters, arguments)                                                                \
	INTERPOSE type alias parameters                                                                                \
	{                                                                                                              \
		return TARGET(alias, name) arguments;                                                                  \
	}
// NOLINTEND(bugprone-macro-parentheses)

ALIAS(__read, read, ssize_t, (int fd, void *buffer, size_t size), (fd, buffer, size))
ALIAS(__write, write, ssize_t, (int fd, const void *buffer, size_t size), (fd, buffer, size))
ALIAS(__send, send, ssize_t, (int fd, const void *buffer, size_t size, int flags), (fd, buffer, size, flags))
ALIAS(__connect, connect, int, (int fd, __CONST_SOCKADDR_ARG address, socklen_t size), (fd, address, size))
ALIAS(__close, close, int, (int fd), (fd))
ALIAS(__dup2, dup2, int, (int old, int fd), (old, fd))
ALIAS(__poll, poll, int, (struct pollfd fds[], nfds_t count, int timeout), (fds, count, timeout))
ALIAS(__select, select, int, (int limit, fd_set *in, fd_set *out, fd_set *urgent, struct timeval *timeout),
      (limit, in, out, urgent, timeout))
ALIAS(_IO_fdopen, fdopen, FILE *, (int fd, const char *mode), (fd, mode))
ALIAS(_IO_popen, popen, FILE *, (const char *command, const char *mode), (command, mode))
ALIAS(_IO_fclose, fclose, int, (FILE * stream), (stream))

INTERPOSE void __backtrace_symbols_fd(void *const *addresses, int count, int fd)
{
	TARGET(__backtrace_symbols_fd, backtrace_symbols_fd)(addresses, count, fd);
}

INTERPOSE int __fcntl(int fd, int command, ...)
{
	va_list arguments;
	va_start(arguments, command);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	return TARGET(__fcntl, fcntl)(fd, command, argument);
}
