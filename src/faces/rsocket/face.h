/* Shared by the files of the rsocket face, which exports librdmacm's r* calls on top of the stream core. */
#pragma once

#include <errno.h>
#include <shunt/rsocket.h>

#include "core/stream/api.h"

/* Turns the core's negative errno into libc's -1 and errno. */
static inline ssize_t size_or_errno(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

static inline int int_or_errno(int result)
{
	return (int)size_or_errno(result);
}
