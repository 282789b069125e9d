/* Shared by the files of the rsocket face. */
#pragma once

#include <errno.h>
#include <shunt/rsocket.h>

#include "core/stream/api.h"

/* From the core's convention to libc's. */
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
