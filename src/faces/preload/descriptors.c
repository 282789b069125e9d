/* The calls that copy and close descriptors. */
#include "faces/preload/face.h"

#include <limits.h>

static int note_copy(int old, int fd)
{
	if (fd >= 0)
		shunt_upgrade_duplicated(old, fd);
	return fd;
}

static int refuse(int error)
{
	errno = error;
	return -1;
}

STANDS_IN int dup(int old)
{
	return note_copy(old, NEXT(dup)(old));
}

STANDS_IN int dup2(int old, int fd)
{
	return shunt_upgrade_replacing(old, fd) ? note_copy(old, NEXT(dup2)(old, fd)) : refuse(EBUSY);
}

STANDS_IN int dup3(int old, int fd, int flags)
{
	bool is_refused = flags & ~O_CLOEXEC;
	return is_refused || shunt_upgrade_replacing(old, fd) ? note_copy(old, NEXT(dup3)(old, fd, flags))
	                                                      : refuse(EBUSY);
}

static int control(int fd, int command, void *argument)
{
	if (command == F_SETFL)
		return OURS_OR(shunt_upgrade_set_flags(fd, (int)(intptr_t)argument),
		               NEXT(fcntl)(fd, command, argument));
	int result = NEXT(fcntl)(fd, command, argument);
	return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? note_copy(fd, result) : result;
}

STANDS_IN int fcntl(int fd, int command, ...)
{
	va_list arguments;
	va_start(arguments, command);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	return control(fd, command, argument);
}

STANDS_IN int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

STANDS_IN int close(int fd)
{
	return shunt_upgrade_closing(fd) ? NEXT(close)(fd) : refuse(EBADF);
}

STANDS_IN int close_range(unsigned first, unsigned last, int flags)
{
	return OURS_OR(shunt_upgrade_close_range(first, last, flags), NEXT(close_range)(first, last, flags));
}

STANDS_IN void closefrom(int first)
{
	int result = shunt_upgrade_close_range(first < 0 ? 0 : (unsigned)first, UINT_MAX, 0);
	if (result < 0 && result != NOT_OURS) /* libc then closes them one by one, ours too */
		shunt_upgrade_bar_all(BAR_BYPASSED, false);
	if (result < 0)
		NEXT(closefrom)(first);
}
