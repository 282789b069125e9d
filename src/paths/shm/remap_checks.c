#include "paths/shm/remap_checks.h"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/memory_map.h"
#include "base/sandbox.h"
#include "base/sys.h"

enum { STACK_MARGIN = 32 * KIB, DESCRIPTOR_MAX = 4 * KIB, VARIABLES_MARGIN = KIB };

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* smaps gives each flag as a space and two letters. These are: readable, writable, may be made so or executable,
 * accounted, not reserved and soft-dirty. */
static bool are_ordinary_flags(const char *flags)
{
	for (; flags[0] == ' ' && flags[1] && flags[2]; flags += 3)
		if (!memmem(" rd wr mr mw me ac nr sd", sizeof " rd wr mr mw me ac nr sd", flags, 3))
			return false;
	return true;
}

static bool has_own_policy(uintptr_t address)
{
	int policy = MPOL_DEFAULT;
	if (sandbox_allows(SYS_get_mempolicy)) /* a filter that forbids it forbids setting a policy too */
		sys(SYS_get_mempolicy, &policy, NULL, 0, address, MPOL_F_ADDR);
	return policy != MPOL_DEFAULT;
}

/* Judges one line of smaps that belongs to a mapping in the range. */
static const char *obstacle_in_field(const struct map_reader *reader, int *flags)
{
	const char *value;
	if ((value = map_field(reader, "ProtectionKey:")) && strtol(value, NULL, 10) != 0)
		return "it has a protection key";
	if (!(value = map_field(reader, "VmFlags:")))
		return NULL;
	*flags |= strstr(value, " nr") ? MAP_NORESERVE : 0;
	return are_ordinary_flags(value) ? NULL : "it is locked, or has been given advice by madvise";
}

static const char *obstacle_in_mapping(const struct map_entry *entry, uintptr_t at)
{
	if (entry->begin > at || entry->protection != (PROT_READ | PROT_WRITE))
		return "it is not all mapped for reading and writing";
	if (entry->is_shared)
		return "it is shared memory";
	if (entry->inode != 0)
		return "a page of it is a huge page or belongs to a file, as the first static variables do";
	if (entry->name[0] && strcmp(entry->name, "[heap]") != 0)
		return "it is a stack, or another mapping with a name";
	return has_own_policy(at) ? "it has a NUMA policy" : NULL;
}

/* The kernel walks the page tables of each mapping that it describes, so the reading stops as early as it can. */
const char *pages_obstacle(const char *begin, size_t size, int *flags)
{
	struct map_reader reader;
	struct map_entry entry;
	const char *obstacle = NULL;
	const uintptr_t first = (uintptr_t)begin, end = first + size;
	uintptr_t checked_to = first;
	*flags = MAP_PRIVATE | MAP_ANONYMOUS;
	map_reader_begin(&reader, map_open("smaps"));
	while (!obstacle && map_next_line(&reader)) {
		if (!map_parse(&reader, &entry)) {
			obstacle = checked_to > first ? obstacle_in_field(&reader, flags) : NULL;
		} else if (checked_to >= end) {
			break;
		} else if (entry.end > first) {
			obstacle = obstacle_in_mapping(&entry, checked_to);
			checked_to = entry.end;
		}
	}
	sys_close(reader.fd);
	return obstacle || (checked_to >= end && !reader.error) ? obstacle : "/proc does not show it";
}

static bool is_near(const char *begin, size_t size, uintptr_t address, size_t below, size_t above)
{
	return address + above > (uintptr_t)begin && address < (uintptr_t)begin + size + below;
}

/* Whenever the thread is preempted, the kernel writes to its rseq area. That is in its descriptor or, from glibc 2.41,
 * among the thread-local variables. A program's first large block often lies just below those. */
bool pages_are_in_use_here(const char *begin, size_t size)
{
	return is_near(begin, size, (uintptr_t)__builtin_frame_address(0), STACK_MARGIN, STACK_MARGIN) ||
	       is_near(begin, size, (uintptr_t)pthread_self(), 0, DESCRIPTOR_MAX) ||
	       is_near(begin, size, (uintptr_t)&errno, VARIABLES_MARGIN, VARIABLES_MARGIN);
}

static bool has_pinned_pages(void)
{
	struct map_reader reader;
	const char *kibibytes = NULL;
	map_reader_begin(&reader, map_open("status"));
	while (!kibibytes && map_next_line(&reader))
		kibibytes = map_field(&reader, "VmPin:");
	sys_close(reader.fd);
	return kibibytes && strtol(kibibytes, NULL, 10) != 0;
}

/* The queues of aio, of io_uring and of a device are mapped into the process. */
static bool is_for_asynchronous_io(const char *name)
{
	return has_prefix(name, "/[aio]") || has_prefix(name, "anon_inode:") ||
	       (has_prefix(name, "/dev/") && !has_prefix(name, "/dev/zero") && !has_prefix(name, "/dev/shm/"));
}

bool pages_may_be_held(int maps_fd)
{
	struct map_reader reader;
	struct map_entry entry;
	for (map_reader_begin(&reader, maps_fd); map_next_line(&reader);)
		if (map_parse(&reader, &entry) && is_for_asynchronous_io(entry.name))
			return true;
	return has_pinned_pages();
}
