#include "paths/shm/remap.h"

#include <linux/falloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/memory_map.h"
#include "base/own_fd.h"
#include "base/sealed_memory.h"
#include "base/sys.h"
#include "paths/shm/guard.h"
#include "paths/shm/remap_checks.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE };

/* Every call here is a bare system call, so that no sanitizer or other preload runs while the pages are not whole. */
static char *map(char *place, size_t size, int protection, int flags, int fd, uint64_t offset)
{
	long address = sys_size(SYS_mmap, place, size, protection, flags | (place ? MAP_FIXED : 0), fd, offset);
	return address < 0 ? NULL : (char *)address;
}

static void unmap(char *place, size_t size)
{
	if (place)
		sys(SYS_munmap, place, size);
}

/* `number` is SYS_pread64 or SYS_pwrite64. */
static bool copy(long number, int fd, char *place, size_t size, uint64_t offset)
{
	size_t done = 0;
	for (ssize_t count = 1; done < size && count > 0; done += count > 0 ? (size_t)count : 0)
		count = sys_size(number, fd, place + done, size - done, offset + done);
	return done == size;
}

static void discard(int fd, uint64_t offset, uint64_t size)
{
	sys(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

/* Or 0. */
static uint64_t inode_of(int fd)
{
	struct stat status = { 0 };
	return sys(SYS_fstat, fd, &status) == 0 && (uint64_t)status.st_size == AREA_FILE_SIZE ? status.st_ino : 0;
}

int remap_open(struct remapped *out, char *begin, size_t size, int flags)
{
	static unsigned serial; /* so that /proc tells one area's mapping from another's */
	char name[sizeof "shunt-pages-4294967295"];
	snprintf(name, sizeof name, "shunt-pages-%u", ++serial);
	int fd = own_fd_private(sealed_memory_create(name, AREA_FILE_SIZE));
	if (fd < 0)
		return fd;
	*out = (struct remapped){ .begin = begin, .size = size, .fd = fd, .flags = flags, .inode = inode_of(fd) };
	snprintf(out->path, sizeof out->path, "/memfd:%s (deleted)", name);
	if (!out->inode)
		own_fd_close(&out->fd);
	return out->inode ? 0 : -ENOMEM;
}

void remap_close(struct remapped *pages)
{
	discard(pages->fd, 0, AREA_FILE_SIZE);
	own_fd_close(&pages->fd);
}

/* mremap puts a finished mapping in place, where an mmap that failed late could leave a hole. */
int remap_share(const struct remapped *pages)
{
	char *ready = copy(SYS_pwrite64, pages->fd, pages->begin, pages->size, 0)
	                      ? map(NULL, pages->size, READ_WRITE, MAP_SHARED | MAP_POPULATE, pages->fd, 0)
	                      : NULL;
	if (ready && sys_size(SYS_mremap, ready, pages->size, pages->size, MREMAP_MAYMOVE | MREMAP_FIXED,
	                      pages->begin) == (long)pages->begin)
		return 0;
	unmap(ready, pages->size);
	return -ENOMEM;
}

/* map_files has an entry only for a file's mapping with exactly these bounds. */
bool remap_is_intact(const struct remapped *pages)
{
	char path[64], target[sizeof pages->path] = "";
	snprintf(path, sizeof path, "/proc/self/map_files/%jx-%jx", (uintmax_t)(uintptr_t)pages->begin,
	         (uintmax_t)(uintptr_t)(pages->begin + pages->size));
	return sys(SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1) > 0 && strcmp(target, pages->path) == 0;
}

/* The new mapping is made in place, so that the kernel joins it to its neighbours again. The pages are zeros until they
 * have been filled, and nothing that lies in them is used meanwhile. */
static bool make_anonymous(char *place, size_t size, int flags, int fd, uint64_t offset)
{
	if (map(place, size, READ_WRITE, flags | MAP_POPULATE, -1, 0) && copy(SYS_pread64, fd, place, size, offset))
		return true;
	map(place, size, READ_WRITE, MAP_SHARED, fd, offset);
	return false;
}

/* One step, which loses no other thread's store: each goes to the memfd's page, or to a copy of that. MAP_POPULATE then
 * copies every page, so that the memfd can be emptied. */
static bool make_copy_on_write(char *place, size_t size, int fd, uint64_t offset)
{
	if (!map(place, size, READ_WRITE, MAP_PRIVATE | MAP_POPULATE, fd, offset)) {
		map(place, size, READ_WRITE, MAP_SHARED, fd, offset);
		return false;
	}
	return true;
}

static bool make_private(const struct remapped *pages, const struct map_entry *entry, bool is_alone)
{
	char *place = (char *)entry->begin;
	const size_t size = entry->end - entry->begin;
	const bool is_locked = sys(SYS_msync, place, size, MS_ASYNC | MS_INVALIDATE) == -EBUSY;
	bool is_done = is_alone && !pages_are_in_use_here(place, size)
	                       ? make_anonymous(place, size, pages->flags, pages->fd, entry->offset)
	                       : make_copy_on_write(place, size, pages->fd, entry->offset);
	if (entry->protection != READ_WRITE)
		sys(SYS_mprotect, place, size, entry->protection);
	if (is_locked)
		sys(SYS_mlock, place, size);
	return is_done;
}

/* Finds the next shared mapping of the memfd. The kernel goes on from the last address that it has listed, so a change
 * of an earlier mapping hides no later one. */
static bool next_mapping(const struct remapped *pages, struct map_reader *reader, struct map_entry *entry)
{
	while (map_next_line(reader))
		if (map_parse(reader, entry) && entry->is_shared && entry->inode == pages->inode &&
		    strcmp(entry->name, pages->path) == 0)
			return true;
	return false;
}

/* The program may have closed the descriptor by a call that the preload did not see. */
static bool still_has_memfd(const struct remapped *pages)
{
	return inode_of(pages->fd) == pages->inode;
}

bool remap_make_private(const struct remapped *pages, int maps_fd, bool is_alone)
{
	struct map_reader reader;
	struct map_entry entry;
	bool is_done = still_has_memfd(pages);
	for (map_reader_begin(&reader, maps_fd); is_done && next_mapping(pages, &reader, &entry);)
		is_done = make_private(pages, &entry, is_alone);
	return is_done && !reader.error;
}

void remap_zero(const struct remapped *pages, int maps_fd, const char *begin, size_t size)
{
	struct map_reader reader;
	struct map_entry entry;
	for (map_reader_begin(&reader, maps_fd); still_has_memfd(pages) && next_mapping(pages, &reader, &entry);) {
		const uintptr_t first = max_size(entry.begin, (uintptr_t)begin);
		const uintptr_t end = min_size(entry.end, (uintptr_t)begin + size);
		if (first < end)
			discard(pages->fd, entry.offset + first - entry.begin, end - first);
	}
}

/* The memfd's file position serves as the flag: a child shares it, and it needs no resource. */
void remap_set_flag(const struct remapped *pages, bool is_set)
{
	if (still_has_memfd(pages))
		sys(SYS_lseek, pages->fd, is_set, SEEK_SET);
}

bool remap_flag_is_set(const struct remapped *pages)
{
	return sys(SYS_lseek, pages->fd, 0, SEEK_CUR) > 0;
}
