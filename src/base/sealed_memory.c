#include "base/sealed_memory.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/sys.h"

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

int sealed_memory_create(const char *name, size_t size)
{
	struct rlimit file_size;
	if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < size)
		return -EFBIG; /* ftruncate would raise SIGXFSZ */
	int fd = sys(SYS_memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return fd;
	int error = sys(SYS_ftruncate, fd, size);
	if (!error)
		error = sys(SYS_fcntl, fd, F_ADD_SEALS, SEALS);
	if (error)
		sys_close(fd);
	return error ? error : fd;
}

uint64_t sealed_memory_check(int fd, uint64_t size)
{
	struct statfs filesystem = { 0 };
	struct stat status = { 0 };
	int seals = sys(SYS_fcntl, fd, F_GET_SEALS);
	/* A hugetlb memfd can be sealed too, and raises SIGBUS when the pool runs out. */
	if (seals < 0 || (seals & SEALS) != SEALS || sys(SYS_fstatfs, fd, &filesystem) != 0 ||
	    filesystem.f_type != TMPFS_MAGIC || sys(SYS_fstat, fd, &status) != 0 || (uint64_t)status.st_size != size)
		return 0;
	return status.st_ino;
}

static int map_checked(int fd, size_t size, int protection, void *place, void **out)
{
	if (!sealed_memory_check(fd, size))
		return -EPROTO;
	void *memory = mmap(place, size, protection, MAP_SHARED | (place ? MAP_FIXED : 0), fd, 0);
	if (memory == MAP_FAILED)
		return errno == EACCES || errno == EPERM ? -EPROTO : -ENOMEM;
	*out = memory;
	return 0;
}

int sealed_memory_map(int fd, size_t size, int protection, void **out)
{
	return map_checked(fd, size, protection, NULL, out);
}

int sealed_memory_map_over(int fd, size_t size, void *place)
{
	return map_checked(fd, size, PROT_READ | PROT_WRITE, place, &place);
}
