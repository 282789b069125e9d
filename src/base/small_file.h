/* Reading a line or two from /proc, /sys or /etc. */
#pragma once

#include <fcntl.h>
#include <string.h>

#include "base/sys.h"

/* Returns the bytes read, at most room - 1, or a negative errno. The rest of `text` is zeros either way. */
static inline ssize_t small_file_read(int folder, const char *path, char *text, size_t room)
{
	memset(text, 0, room);
	int fd = sys(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? fd : sys_size(SYS_read, fd, text, room - 1);
	sys_close(fd);
	return size;
}
