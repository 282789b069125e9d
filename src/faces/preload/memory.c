/* The calls that would show a program that its registered memory is shared in place (core/in_place/api.h). */
#include "faces/preload/face.h"

#include <sys/mman.h>

#include "base/sys.h"
#include "core/in_place/api.h"

enum { ADVICE_DONTNEED_LOCKED = 24 }; /* from Linux 5.18 */

static void before_advice(const void *base, size_t size, int advice)
{
	if (advice != MADV_WILLNEED && advice != MADV_POPULATE_READ && advice != MADV_POPULATE_WRITE)
		shunt_in_place_end_range(base, size, advice == MADV_DONTNEED || advice == ADVICE_DONTNEED_LOCKED);
}

INTERPOSE int madvise(void *base, size_t size, int advice)
{
	before_advice(base, size, advice);
	return NEXT(madvise)(base, size, advice);
}

INTERPOSE void *mremap(void *base, size_t size, size_t new_size, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	void *place = va_arg(rest, void *);
	va_end(rest);
	shunt_in_place_end_range(base, size, false);
	return NEXT(mremap)(base, size, new_size, flags, place);
}

void before_memory_call(long number, const long *a)
{
	enum { PROCESS_MADVISE = 440 }; /* from Linux 5.10, on every processor */
	if (number == SYS_madvise)
		before_advice((const void *)a[0], (size_t)a[1], (int)a[2]);
	else if (number == SYS_mremap)
		shunt_in_place_end_range((const void *)a[0], (size_t)a[1], false);
	else if (number == PROCESS_MADVISE || number == SYS_io_setup || number == SYS_io_uring_setup ||
	         number == SYS_mbind || number == SYS_userfaultfd)
		shunt_in_place_end_all();
}
