/* One-sided access that the initiator does alone: through its own mapping of the target's memfd, or with
 * process_vm_writev and process_vm_readv. The target cannot check such an access, so it is offered only to a peer of
 * the same user.
 *
 * Each grant has a guard word in the segment's head: a generation, above a count of accesses under way. The initiator
 * adds to the count and goes on only if it saw its generation; the target clears the generation and waits for the
 * count. Both are read-modify-writes of one word, so one of them is first. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd_passing.h"
#include "base/sealed_memory.h"
#include "paths/shm/shm_link.h"

enum { TOKEN_GUARD, TOKEN_GENERATION, TOKEN_PROBE_PAGE };
enum { GUARD_COUNT_BITS = 16, GUARD_COUNT = (1 << GUARD_COUNT_BITS) - 1, KERNEL_COPY_MAX = 1024 * MIB };

/* The address of this process's probe page, or 0. A process id outlives exec and is reused, so each kernel copy first
 * touches a page that only this image of this process has: at a random address, and left out of forks. The kernel stops
 * at the first piece that fails. */
static uint64_t probe_page_address(void)
{
	static uint64_t address;
	static uint32_t epoch;
	uint64_t hint = 0;
	leaf_lock(LEAF_DESCRIPTORS);
	if (epoch != process_epoch && sys_random(&hint, sizeof hint) == 0) {
		hint = (hint & ((UINT64_C(1) << 45) - 1) & ~UINT64_C(0xffff)) | UINT64_C(1) << 45;
		void *page = mmap((void *)hint, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		address = page != MAP_FAILED && sys(SYS_madvise, page, 1, MADV_DONTFORK) == 0 ? (uintptr_t)page : 0;
		epoch = process_epoch;
	}
	uint64_t known = epoch == process_epoch ? address : 0;
	leaf_unlock(LEAF_DESCRIPTORS);
	return known;
}

static bool pass_memory(struct link *link, int fd)
{
	return fd >= 0 && send_with_fds(link->fd, "", 1, (const int[PASSED_FDS_MAX]){ fd, -1 }) == 1;
}

/* Allocates a guard word and returns its index, or GUARDS if none is free. */
static size_t take_guard(struct shm_state *state)
{
	for (size_t word = 0; word < COUNT_OF(state->taken_guards); word++)
		if (~state->taken_guards[word]) {
			size_t bit = (size_t)__builtin_ctzll(~state->taken_guards[word]);
			state->taken_guards[word] |= UINT64_C(1) << bit;
			return word * 64 + bit;
		}
	return GUARDS;
}

void shm_grant(struct link *link, struct memory *memory, struct grant *grant)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	size_t guard = link->peer.same_user ? take_guard(state) : GUARDS;
	if (guard == GUARDS)
		return;
	grant->address = (uintptr_t)memory->base;
	grant->token[TOKEN_GUARD] = guard;
	grant->token[TOKEN_GENERATION] = ++state->generations;
	grant->token[TOKEN_PROBE_PAGE] = probe_page_address();
	grant->way = pass_memory(link, memory->fd) ? WAY_MAPPED : WAY_KERNEL;
	/* An add and not a store: an initiator with an earlier generation may have raised the count, and has yet to
	 * lower it. */
	atomic_fetch_add(&shm->own_guards[guard], state->generations << GUARD_COUNT_BITS);
}

static bool peer_is_dead(struct shm_link *shm)
{
	shm_check_peer(shm);
	/* A link with bytes survives fork, so the process that made it may not be the one that is writing. */
	bool is_only_user = shm->link.peer.pid > 0 && !(shm->link.lanes & LANE_BYTES);
	return shm->state->peer_has_closed || (is_only_user && task_is_dead((uint32_t)shm->link.peer.pid));
}

int shm_revoke(struct link *link, const struct grant *grant)
{
	struct shm_link *shm = shm_of(link);
	if (grant->way == WAY_SERVED)
		return 0;
	/* Acquire at least, paired with the release in shm_access: the last access is over before we return 0. */
	uint64_t under_way = atomic_fetch_and(&shm->own_guards[grant->token[TOKEN_GUARD]], GUARD_COUNT) & GUARD_COUNT;
	if (under_way && !peer_is_dead(shm))
		return -EBUSY;
	shm->state->taken_guards[grant->token[TOKEN_GUARD] / 64] &= ~(UINT64_C(1) << grant->token[TOKEN_GUARD] % 64);
	return 0;
}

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
	if (remote->mapping)
		munmap(remote->mapping, remote->grant.size);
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

int shm_access(struct link *link, struct remote *remote, struct access *access)
{
	struct shm_link *shm = shm_of(link);
	struct grant *grant = &remote->grant;
	if (grant->way == WAY_KERNEL && access_is_atomic(access->kind))
		return -EOPNOTSUPP;
	if (unlikely(shm_ended(shm) & ENDS_WRITES))
		return link_write_refusal(link, link_ended(link));
	_Atomic uint64_t *guard = &shm->peer_guards[grant->token[TOKEN_GUARD]];
	int result = 0;
	/* Acquire, paired with shm_grant and shm_revoke: the access stays after the count that announces it. */
	if (unlikely(atomic_fetch_add_explicit(guard, 1, memory_order_acquire) >> GUARD_COUNT_BITS !=
	             grant->token[TOKEN_GENERATION]))
		result = -ESTALE;
	else if (grant->way == WAY_MAPPED)
		access_apply(access, remote->mapping);
	else if ((result = copy_by_kernel(link->peer.pid, grant, access)) == -EOPNOTSUPP)
		grant->way = WAY_SERVED; /* refused, or the pid is another process's now: asking again would not help */
	/* Release, paired with shm_revoke. */
	atomic_fetch_sub_explicit(guard, 1, memory_order_release);
	return result;
}
