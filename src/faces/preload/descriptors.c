/* The calls that copy and close descriptors. */
#include "faces/preload/face.h"

#include <limits.h>

static int note_copy(int old, int fd)
{
	if (fd >= 0)
		shunt_plain_duplicated(old, fd);
	if (fd >= 0 && is_carrying())
		shunt_carried_duplicated(old, fd);
	return fd;
}

static int refuse(int error)
{
	errno = error;
	return -1;
}

/* 0, or the errno with which to refuse. */
static int make_way(int old, int fd)
{
	if (is_carrying() && fd >= 0 && fd <= STDERR_FILENO && old != fd &&
	    shunt_carried_leave_to_kernel(old, "a standard stream") != 0)
		return EOPNOTSUPP;
	return (!is_carrying() || shunt_carried_replacing(old, fd)) && shunt_plain_replacing(old, fd) ? 0 : EBUSY;
}

STANDS_IN int dup(int old)
{
	return note_copy(old, NEXT(dup)(old));
}

STANDS_IN int dup2(int old, int fd)
{
	int error = make_way(old, fd);
	return error ? refuse(error) : note_copy(old, NEXT(dup2)(old, fd));
}

STANDS_IN int dup3(int old, int fd, int flags)
{
	int error = flags & ~O_CLOEXEC ? 0 : make_way(old, fd);
	return error ? refuse(error) : note_copy(old, NEXT(dup3)(old, fd, flags));
}

static HOT int control(int fd, int command, void *argument)
{
	if (command == F_SETFL)
		return OURS_OR(shunt_plain_set_flags(fd, (int)(intptr_t)argument), NEXT(fcntl)(fd, command, argument));
	int result = NEXT(fcntl)(fd, command, argument);
	return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_copy(fd, result) : result;
}

STANDS_IN HOT int fcntl(int fd, int command, ...)
{
	va_list arguments;
	va_start(arguments, command);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	return OURS_OR(CARRIED_OR(shunt_carried_fcntl(fd, command, (long)argument), NOT_OURS),
	               control(fd, command, argument));
}

STANDS_IN int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

STANDS_IN HOT int close(int fd)
{
	return may_close(fd) ? NEXT(close)(fd) : refuse(EBADF);
}

STANDS_IN int close_range(unsigned first, unsigned last, int flags)
{
	return OURS_OR(close_ours_in(first, last, flags), NEXT(close_range)(first, last, flags));
}

STANDS_IN void closefrom(int first)
{
	int result = close_ours_in(first < 0 ? 0 : (unsigned)first, UINT_MAX, 0);
	if (result < 0 && result != NOT_OURS) /* libc then closes them one by one, ours too */
		shunt_plain_bar_all(BAR_BYPASSED, false);
	if (result < 0)
		NEXT(closefrom)(first);
}
