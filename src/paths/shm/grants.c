/* Granting a peer direct access to memory, and revoking it. The target cannot check such an access, so it is offered
 * only to a peer of the same user. Each grant has a guard (paths/shm/guard.h). */
#include <sys/mman.h>

#include "base/fd_passing.h"
#include "base/grow.h"
#include "paths/shm/areas.h"
#include "paths/shm/shm_link.h"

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

/* Allocates a guard word and returns its index, or GUARDS if none is free. The first few lie far apart, so that the
 * peer's threads do not fight over a cache line. */
static size_t take_guard(struct shm_state *state)
{
	uint64_t *emptiest = state->taken_guards;
	for (uint64_t *word = emptiest; word < state->taken_guards + COUNT_OF(state->taken_guards); word++)
		emptiest = *word < *emptiest ? word : emptiest;
	if (*emptiest == UINT64_MAX)
		return GUARDS;
	const size_t bit = (size_t)__builtin_ctzll(~*emptiest);
	*emptiest |= UINT64_C(1) << bit;
	return (size_t)(emptiest - state->taken_guards) * 64 + bit;
}

static struct exposure *exposure_at(const struct shm_link *shm, size_t guard)
{
	return guard < shm->exposure_capacity ? shm->exposure_by_guard[guard] : NULL;
}

static void forget_exposure(struct shm_link *shm, size_t guard)
{
	struct exposure *exposure = exposure_at(shm, guard);
	if (!exposure)
		return;
	exposure_end(exposure);
	free(exposure);
	shm->exposure_by_guard[guard] = NULL;
}

static void free_guard(struct shm_link *shm, size_t guard)
{
	forget_exposure(shm, guard);
	shm->state->taken_guards[guard / 64] &= ~(UINT64_C(1) << guard % 64);
}

/* Opens the guard of private memory, whose mapping may later change. False if there is no memory. */
static bool expose(struct shm_link *shm, const struct memory *memory, size_t guard)
{
	forget_exposure(shm, guard); /* which a process that shares the link has revoked */
	struct exposure *exposure =
		grow_to_hold(&shm->exposure_by_guard, &shm->exposure_capacity, sizeof(void *), guard)
			? malloc(sizeof *exposure)
			: NULL;
	if (!exposure)
		return false;
	*exposure = (struct exposure){ .range = pages_around(memory->base, memory->size),
		                       .guard = &shm->own_guards[guard],
		                       .generation = shm->state->generations,
		                       .notices = shm->own_notices,
		                       .socket = &shm->link.fd };
	shm->exposure_by_guard[guard] = exposure;
	return exposure_begin(exposure);
}

void shm_grant(struct link *link, struct memory *memory, struct grant *grant)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	size_t guard = link->peer.same_user ? take_guard(state) : GUARDS;
	if (guard == GUARDS)
		return;
	state->generations = state->generations % UINT32_MAX + 1;
	if (memory->fd >= 0) {
		guard_open(&shm->own_guards[guard], state->generations, 0);
	} else if (!expose(shm, memory, guard)) {
		free_guard(shm, guard);
		return;
	}
	grant->address = (uintptr_t)memory->base;
	grant->token[TOKEN_GUARD] = guard;
	grant->token[TOKEN_GENERATION] = state->generations;
	grant->token[TOKEN_PROBE_PAGE] = probe_page_address();
	grant->way = pass_memory(link, memory->fd) ? WAY_MAPPED : WAY_KERNEL;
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
	const size_t guard = grant->token[TOKEN_GUARD];
	if (exposure_at(shm, guard))
		exposure_count_uses(exposure_at(shm, guard));
	/* Acquire at least, paired with the release in direct.c: the last access is over before we return 0. */
	if ((atomic_fetch_and(&shm->own_guards[guard], GUARD_UNDER_WAY) & GUARD_UNDER_WAY) && !peer_is_dead(shm))
		return -EBUSY;
	free_guard(shm, guard);
	return 0;
}

void shm_forget_grants(struct shm_link *shm)
{
	for (size_t guard = 0; guard < shm->exposure_capacity; guard++)
		forget_exposure(shm, guard);
	free(shm->exposure_by_guard);
}
