#include "core/adapter/unpinned.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/process.h"
#include "base/sandbox.h"
#include "paths/access.h"

/* Kernels before 5.14 can only tell of holes. */
int unpinned_fault_in(void *base, size_t size, bool is_written)
{
	const uintptr_t page = (uintptr_t)base & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
	const int advice = is_written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	int error = size ? memory_check_range(base, size) : 0;
	if (error || size == 0)
		return error == -EINVAL && !base ? -EFAULT : error;
	error = sys(SYS_madvise, page, (uintptr_t)base + size - page, advice);
	if (error == 0 || error == -ENOMEM) /* ENOMEM is a real shortage here: holes were ruled out above */
		return error;
	return sys(SYS_madvise, page, 0, advice) != 0 ? 0 : -EFAULT;
}

/* It cannot crash even if another thread unmaps the memory meanwhile. Valgrind sees a read fill its buffer. */
static bool copy_by_kernel(char *to, const char *from, size_t size)
{
	const struct iovec source = { (void *)from, size }, target = { to, size };
	return size > 0 && sandbox_allows(SYS_process_vm_readv) &&
	       sys_size(SYS_process_vm_readv, process_id(), &target, 1, &source, 1) == (ssize_t)size;
}

void unpinned_copy(char *to, const char *from, size_t size)
{
	if (!copy_by_kernel(to, from, size) && unpinned_fault_in(to, size, true) != -EFAULT)
		memcpy(to, from, size);
}

/* The kernel does not copy the last word, which must be stored last, once and whole; that word's page is only checked.
 */
bool unpinned_write(char *to, const char *from, size_t size)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	const size_t body = size - min_size(size, sizeof(uint64_t)), done = copy_by_kernel(to, from, body) ? body : 0;
	const bool ends_in_known_page =
		done > 0 && (uintptr_t)(to + done - 1) / page == (uintptr_t)(to + size - 1) / page;
	if (!ends_in_known_page && unpinned_fault_in(to + done, size - done, true) == -EFAULT)
		return false;
	store_last_byte_last(to + done, from + done, size - done);
	return true;
}
