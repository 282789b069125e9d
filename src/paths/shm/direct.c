/* One-sided access that the initiator does alone: through its own mapping of the target's memfd, or with
 * process_vm_writev and process_vm_readv. Each access is counted in its grant's guard (paths/shm/guard.h). */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/sealed_memory.h"
#include "base/spin.h"
#include "paths/shm/areas.h"
#include "paths/shm/shm_link.h"

enum {
	KERNEL_COPY_MAX = 1024 * MIB,
	BYTES_A_USE = 32 * KIB, /* copying these by the kernel wastes about as much as the call itself */
	USES_MAX = 1024,
};
/* Longer than a running target needs to change a mapping. After that it serves the access. */
#define PAUSE_MAX (200 * MILLISECOND)

static char *map_passed_memory(struct shm_link *shm, const struct grant *grant)
{
	enum { TRIES = 64 }; /* each try reads many doorbell bytes, and stops at the descriptor */
	void *mapping = NULL;
	for (int i = 0; i < TRIES && shm->passed_fd < 0 && shm_take_doorbells(shm); i++)
		;
	if (shm->passed_fd >= 0 && shm->link.peer.same_user)
		sealed_memory_map(shm->passed_fd, grant->size, PROT_READ | PROT_WRITE, &mapping);
	own_fd_close(&shm->passed_fd);
	if (mapping)
		sys(SYS_madvise, mapping, grant->size, MADV_DONTFORK);
	return mapping;
}

void shm_attach(struct link *link, struct remote *remote)
{
	struct grant *grant = &remote->grant;
	/* Only a Unix socket passes descriptors, and a link with bytes has the TCP one. */
	if (grant->way == WAY_MAPPED && !(link->lanes & LANE_BYTES))
		remote->mapping = map_passed_memory(shm_of(link), grant);
	remote->mapper = process_id();
	bool is_direct = (grant->way == WAY_MAPPED || grant->way == WAY_KERNEL) && grant->token[TOKEN_GUARD] < GUARDS;
	if (is_direct && remote->mapping)
		grant->address = (uintptr_t)remote->mapping; /* atomics now need this address to be aligned */
	else if (is_direct && link->peer.same_user && link->peer.pid > 0 && grant->token[TOKEN_PROBE_PAGE])
		grant->way = WAY_KERNEL;
	else
		grant->way = WAY_SERVED;
}

void shm_detach(struct link *link, struct remote *remote)
{
	(void)link;
	const struct page_range pages = pages_around(remote->mapping, remote->grant.size);
	if (remote->mapping && remote->mapper == process_id())
		munmap(pages.begin, (size_t)(pages.end - pages.begin));
	remote->mapping = NULL;
}

/* One call for `size` bytes and then `tail` more, which the kernel copies as a piece of their own. The cut is on our
 * side, since the kernel pins each remote piece separately. */
static int copy_pieces(int pid, const struct grant *grant, const struct access *access, uint64_t done, size_t size,
                       size_t tail)
{
	char touch = 0, *local = access->local + done, *far = (char *)(grant->address + access->offset + done);
	const struct iovec ours[] = { { &touch, 1 }, { local, size }, { local + size, tail } };
	const struct iovec theirs[] = { { (void *)grant->token[TOKEN_PROBE_PAGE], 1 }, { far, size + tail } };
	ssize_t copied = sys_size(access->kind == ACCESS_PUT ? SYS_process_vm_writev : SYS_process_vm_readv, pid, ours,
	                          COUNT_OF(ours), theirs, COUNT_OF(theirs));
	if (copied < 0)
		return -EOPNOTSUPP;
	return (size_t)copied == 1 + size + tail ? 0 : -EFAULT;
}

static int copy_by_kernel(int pid, const struct grant *grant, const struct access *access)
{
#if defined(__x86_64__)
	const bool pieces_are_ordered = true;
#else
	const bool pieces_are_ordered = false;
#endif
	size_t tail = access->kind == ACCESS_PUT;
	uint64_t body = access->size - tail, done = 0;
	int error = 0;
	for (size_t size; !error && (body - done > KERNEL_COPY_MAX || (!pieces_are_ordered && tail && done < body));
	     done += size) {
		size = min_size(body - done, KERNEL_COPY_MAX);
		error = copy_pieces(pid, grant, access, done, size, 0);
	}
	/* Paired with the program's acquire of the last byte, even if that is the only one: it sees earlier puts too.
	 */
	atomic_thread_fence(memory_order_release);
	return error ? error : copy_pieces(pid, grant, access, done, body - done, tail);
}

/* The number may be of another file by now, which opening could disturb. */
static int open_area(int pid, const struct area_notice *notice, uint64_t inode)
{
	char path[sizeof "/proc/-2147483648/fd/-2147483648"];
	struct stat status = { 0 };
	snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, (int)notice->fd);
	if (sys(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 || status.st_ino != inode || !S_ISREG(status.st_mode))
		return -ENOENT;
	return sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* Maps the granted memory from the target's area, or returns NULL. */
static char *map_area(int pid, const struct grant *grant, const struct area_notice *notice, uint64_t inode)
{
	const struct page_range pages = pages_around((const void *)grant->address, grant->size);
	const uint64_t offset = (uintptr_t)pages.begin - notice->address, size = (uint64_t)(pages.end - pages.begin);
	const int fd =
		grant->size <= AREA_SIZE_MAX && offset <= AREA_SIZE_MAX ? open_area(pid, notice, inode) : -EINVAL;
	char *mapping = fd >= 0 && sealed_memory_check(fd, AREA_FILE_SIZE) == inode
	                        ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, (off_t)offset)
	                        : MAP_FAILED;
	sys_close(fd);
	if (mapping == MAP_FAILED)
		return NULL;
	sys(SYS_madvise, mapping, size, MADV_DONTFORK);
	return mapping + (grant->address - (uintptr_t)pages.begin);
}

/* Follows the target, which has shared the memory in place or made it private. `inode` is 0 for the latter. */
static OUT_OF_LINE void follow_target(struct link *link, struct remote *remote, const struct area_notice *notice,
                                      uint64_t inode)
{
	shm_detach(link, remote);
	remote->area_inode = inode;
	remote->mapper = process_id();
	remote->mapping = inode ? map_area(link->peer.pid, &remote->grant, notice, inode) : NULL;
	remote->grant.way = remote->mapping ? WAY_MAPPED : WAY_KERNEL;
}

static int access_by_kernel(const struct link *link, struct grant *grant, const struct access *access)
{
	if (access_is_atomic(access->kind))
		return -EOPNOTSUPP;
	int result = copy_by_kernel(link->peer.pid, grant, access);
	if (result == -EOPNOTSUPP)
		grant->way = WAY_SERVED; /* refused, or the pid is another process's now: asking again would not help */
	return result;
}

/* Returns as the link's `access` does, or -EAGAIN if it must be tried again. */
static ALWAYS_INLINE int try_access(struct shm_link *shm, struct remote *remote, struct access *access)
{
	struct grant *grant = &remote->grant;
	_Atomic uint64_t *guard = &shm->peer_guards[grant->token[TOKEN_GUARD]];
	const bool is_mapped = remote->mapping && remote->mapper == process_id();
	const uint64_t uses = 1 + min_size(access->size / BYTES_A_USE, USES_MAX);
	/* Acquire, paired with the target's changes of the guard: the access stays after the count that announces it,
	 * and the notice of the guard's slot can be read. */
	const uint64_t seen = atomic_fetch_add_explicit(guard, 1 + (uses << GUARD_USES_SHIFT), memory_order_acquire);
	const struct area_notice *notice = &shm->peer_notices[guard_slot(seen)];
	const uint64_t inode = guard_slot(seen) ? atomic_load_explicit(&notice->inode, memory_order_relaxed) : 0;
	int result = -EAGAIN;
	if (unlikely(guard_generation(seen) != grant->token[TOKEN_GENERATION]))
		result = -ESTALE;
	else if (unlikely(seen & GUARD_PAUSED))
		result = -EAGAIN;
	else if (unlikely(inode != remote->area_inode) && (is_mapped || !remote->mapping))
		follow_target(&shm->link, remote, notice, inode);
	else if (is_mapped)
		access_apply(access, remote->mapping), result = 0;
	else
		result = access_by_kernel(&shm->link, grant, access);
	/* Release, paired with the target's wait for the counts. */
	atomic_fetch_sub_explicit(guard, 1, memory_order_release);
	return result;
}

static OUT_OF_LINE int try_again(struct shm_link *shm, struct remote *remote, struct access *access)
{
	const _Atomic uint64_t *guard = &shm->peer_guards[remote->grant.token[TOKEN_GUARD]];
	const uint64_t deadline = deadline_after(PAUSE_MAX);
	int result = -EAGAIN;
	for (unsigned round = 0; result == -EAGAIN && time_until(deadline) > 0; round++) {
		if (*guard & GUARD_PAUSED)
			spin_back_off(round);
		else
			result = try_access(shm, remote, access);
	}
	return result == -EAGAIN ? -EOPNOTSUPP : result;
}

int shm_access(struct link *link, struct remote *remote, struct access *access)
{
	struct shm_link *shm = shm_of(link);
	if (unlikely(shm_ended(shm) & ENDS_WRITES))
		return link_write_refusal(link, link_ended(link));
	int result = try_access(shm, remote, access);
	return likely(result != -EAGAIN) ? result : try_again(shm, remote, access);
}
