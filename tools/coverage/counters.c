/* Linked into each library and program of a coverage build, so that all its processes count in one shared file.
 *
 * gcov's own way is to write files from a destructor. That misses every process that is killed, calls _exit or enters a
 * sandbox, and its fopen would re-enter the preload. Here a count is safe once it is made, and nothing runs at exit. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/sys.h"

#ifndef COUNTERS_FOLDER
#define COUNTERS_FOLDER "."
#endif
#define HIDDEN __attribute__((visibility("hidden")))

/* Enough of the file's start to hold its build id. */
enum { IDENTIFYING_BYTES = 1024 };

extern HIDDEN char counters_start[], counters_end[];
extern HIDDEN const unsigned char __ehdr_start[];
void __gcov_dump(void);

HIDDEN void __wrap___gcov_exit(void)
{
}

/* The same for a copy under another name. measure.py works it out too. */
static uint64_t module_id(void)
{
	uint64_t id = 0;
	for (size_t i = 0; i < IDENTIFYING_BYTES; i++)
		id = id * 131 + __ehdr_start[i];
	return id;
}

static int share_counters(long size)
{
	char path[sizeof COUNTERS_FOLDER "/0123456789abcdef"];
	snprintf(path, sizeof path, COUNTERS_FOLDER "/%016" PRIx64, module_id());
	int fd = sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0)
		return fd;
	sys(SYS_fchmod, fd, 0666); /* some tests change their user */
	long result = sys_size(SYS_lseek, fd, 0, SEEK_END) < size ? sys(SYS_ftruncate, fd, size) : 0;
	if (result == 0)
		result =
			sys_size(SYS_mmap, counters_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
	sys_close(fd);
	return result < 0 ? (int)result : 0;
}

static int is_asked_to_dump(void)
{
	const char *wanted = getenv("COVERAGE_DUMP");
	return wanted && strtoull(wanted, NULL, 16) == module_id();
}

/* After gcov's constructors, whose priority is 100, and before any of shunt's. */
__attribute__((constructor(102))) static void start_counting(void)
{
	long size = (long)((uintptr_t)counters_end - (uintptr_t)counters_start);
	int error = size > 0 ? share_counters(size) : 0;
	if (is_asked_to_dump()) {
		if (!error)
			__gcov_dump();
		sys(SYS_exit_group, error != 0);
	}
}
