/* The calls that copy and close descriptors. */
#include "faces/preload/face.h"

#include <limits.h>

static int note_copy(int old, int fd)
{
	if (fd >= 0)
		route_duplicated(old, fd);
	return fd;
}

static int refuse(int error)
{
	errno = error;
	return -1;
}

INTERPOSE int dup(int old)
{
	return note_copy(old, WITH_ROOM(NEXT(dup)(old), -1));
}

INTERPOSE int dup2(int old, int fd)
{
	int error = route_replacing(old, fd);
	return error ? refuse(-error) : note_copy(old, NEXT(dup2)(old, fd));
}

INTERPOSE int dup3(int old, int fd, int flags)
{
	int error = flags & ~O_CLOEXEC ? 0 : route_replacing(old, fd);
	return error ? refuse(-error) : note_copy(old, NEXT(dup3)(old, fd, flags));
}

static HOT int control(int fd, int command, void *argument)
{
	if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)
		return NEXT(fcntl)(fd, command, argument);
	return note_copy(fd, WITH_ROOM(NEXT(fcntl)(fd, command, argument), -1));
}

INTERPOSE HOT int fcntl(int fd, int command, ...)
{
	va_list arguments;
	va_start(arguments, command);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	return OURS_OR(route_fcntl(fd, command, argument), control(fd, command, argument));
}

INTERPOSE int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

INTERPOSE HOT int close(int fd)
{
	return route_closing(fd) ? NEXT(close)(fd) : refuse(EBADF);
}

void before_closing_stream(FILE *stream)
{
	int outer_errno = errno, fd = fileno_unlocked(stream); /* which fails for a stream in memory */
	errno = outer_errno;
	if (fd >= 0)
		route_closing(fd);
}

INTERPOSE int fclose(FILE *stream)
{
	before_closing_stream(stream);
	return NEXT(fclose)(stream);
}

INTERPOSE int pclose(FILE *stream)
{
	before_closing_stream(stream);
	return NEXT(pclose)(stream);
}

INTERPOSE int closedir(DIR *folder)
{
	DIR *volatile given = folder; /* glibc answers NULL with EINVAL, though its header forbids it */
	if (given)
		route_closing(dirfd(folder));
	return NEXT(closedir)(folder);
}

INTERPOSE int close_range(unsigned first, unsigned last, int flags)
{
	return OURS_OR(route_close_range(first, last, flags), NEXT(close_range)(first, last, flags));
}

INTERPOSE void closefrom(int first)
{
	int result = route_close_range(first < 0 ? 0 : (unsigned)first, UINT_MAX, 0);
	if (result < 0 && result != NOT_OURS) { /* libc then closes them one by one, ours too */
		shunt_plain_disable_all(DISABLED_BYPASSED, false);
		shunt_plain_make_room();
	}
	if (result < 0)
		NEXT(closefrom)(first);
}
