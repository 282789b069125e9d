/* Whether a socket's calls block, and for how long, as the kernel has it. */
#pragma once

#include "base/clock.h"
#include "base/sys.h"

static inline bool socket_is_nonblocking(int fd)
{
	int flags = sys(SYS_fcntl, fd, F_GETFL);
	return flags >= 0 && (flags & O_NONBLOCK);
}

/* `name` is SO_SNDTIMEO or SO_RCVTIMEO. */
static inline uint64_t socket_timeout(int fd, int name)
{
	struct timeval value = { 0 };
	socklen_t size = sizeof value;
	sys(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
	uint64_t timeout = duration_of(value.tv_sec, value.tv_usec);
	return timeout ? timeout : NEVER;
}
