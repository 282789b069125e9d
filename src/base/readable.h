/* Asking the kernel whether memory can be read, where a bad pointer must not be a crash. */
#pragma once

#include <stdint.h>

#include "base/sys.h"

/* Probes each page with rt_sigprocmask, which copies the set in before it refuses an unknown operation, and which every
 * seccomp filter allows. */
static inline bool memory_is_readable(const void *start, size_t size)
{
	enum { SMALLEST_PAGE = 4096, NO_OPERATION = -1 };
	uintptr_t first = (uintptr_t)start, end = first + size;
	if (first < SMALLEST_PAGE || end < first)
		return false;
	for (uintptr_t page = first - first % SMALLEST_PAGE; page < end; page += SMALLEST_PAGE)
		if (sys(SYS_rt_sigprocmask, NO_OPERATION, page, NULL, KERNEL_SIGSET_SIZE) == -EFAULT)
			return false;
	return true;
}
