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

/* The kernel's copy cannot crash even if another thread unmaps the memory meanwhile. It is not used for the last word,
 * which must be stored last, once and whole; that word's page is only checked. */
bool unpinned_write(char *to, const char *from, size_t size)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	const struct iovec source = { (void *)from, size - min_size(size, sizeof(uint64_t)) },
			   target = { to, source.iov_len };
	const bool has_copied =
		source.iov_len > 0 && sandbox_allows(SYS_process_vm_writev) &&
		sys_size(SYS_process_vm_writev, process_id(), &source, 1, &target, 1) == (ssize_t)source.iov_len;
	const size_t done = has_copied ? source.iov_len : 0;
	const bool ends_in_known_page =
		done > 0 && (uintptr_t)(to + done - 1) / page == (uintptr_t)(to + size - 1) / page;
	if (!ends_in_known_page && unpinned_fault_in(to + done, size - done, true) == -EFAULT)
		return false;
	store_last_byte_last(to + done, from + done, size - done);
	return true;
}
