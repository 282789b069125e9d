#include "paths/access.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

int memory_check_range(const void *base, size_t size)
{
	uintptr_t begin = (uintptr_t)base, page = begin & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
	if (!base || size == 0 || size > SSIZE_MAX || begin + size < begin)
		return -EINVAL;
	/* msync with MS_ASYNC does nothing but look for unmapped pages. */
	return sys(SYS_msync, page, begin + size - page, MS_ASYNC) == -ENOMEM ? -EFAULT : 0;
}
