/* A grant's guard: one word in the segment's head, through which a target keeps its peer's direct accesses apart from a
 * deregistration, and from a change of the memory's mapping. The models are guard.pml and remap.pml in
 * tests/model.
 *
 * The initiator adds to a count of accesses under way, and goes on only if the word that it saw has its generation and
 * is not paused. The target clears the generation, or pauses the guard, and then waits for the counts. Both are
 * read-modify-writes of one word, so one of them is first. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
	GUARDS = 1024,
	/* An *area* is a run of the target's pages that is shared in place (paths/shm/areas.h). Its slot is never 0.
	 */
	AREA_SLOTS = 32,
	AREA_SIZE_MAX = 64 << 20, /* the program waits for the copy, and has both copies for a moment */
};

/* The fields, from the lowest bit up. */
#define GUARD_UNDER_WAY UINT64_C(0xff)
#define GUARD_PAUSED UINT64_C(0x100)
enum { GUARD_SLOT_SHIFT = 9, GUARD_GENERATION_SHIFT = 16, GUARD_USES_SHIFT = 48 };
#define GUARD_SLOT ((uint64_t)(AREA_SLOTS - 1) << GUARD_SLOT_SHIFT)

/* The slot of the area that holds the whole of the granted memory, or 0. */
static inline unsigned guard_slot(uint64_t word)
{
	return (unsigned)((word & GUARD_SLOT) >> GUARD_SLOT_SHIFT);
}

/* Never 0 while the guard belongs to a grant. */
static inline uint32_t guard_generation(uint64_t word)
{
	return (uint32_t)(word >> GUARD_GENERATION_SHIFT);
}

/* A count, which wraps, of what the accesses would cost by the kernel. The unit is one small access. */
static inline uint16_t guard_uses(uint64_t word)
{
	return (uint16_t)(word >> GUARD_USES_SHIFT);
}

/* At the target: gives a free guard to a grant, and returns the word as it was. An add and not a store: an initiator
 * with an earlier generation may have raised a count, and has yet to lower it. */
static inline uint64_t guard_open(_Atomic uint64_t *guard, uint32_t generation, uint64_t slot_field)
{
	return atomic_fetch_add(guard, (uint64_t)generation << GUARD_GENERATION_SHIFT | slot_field);
}

/* Tells an initiator where to find an area. It is valid while a guard that names its slot counts an access. */
struct area_notice {
	_Atomic uint64_t inode, address; /* of its memfd; of its first page at the target */
	_Atomic int32_t fd;              /* at the target */
};

/* The size of every area's memfd, of which only the start is used. realloc may grow the mapping without our seeing it,
 * and a page beyond the file's end would raise SIGBUS. */
#define AREA_FILE_SIZE (UINT64_C(1) << 44)
