/* One-sided access (put, get and atomics): the types and checks that the cores and the paths share. The initiator makes
 * an access, and the target owns the memory. */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "base/stats_layout.h"
#include "base/sys.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian structs");

enum { RIGHT_READ = 1 << 0, RIGHT_WRITE = 1 << 1, RIGHT_ATOMIC = 1 << 2, ALL_RIGHTS = (1 << 3) - 1 };
/* How an access is done: through the initiator's own mapping of the memory; by the kernel's process_vm_writev and
 * process_vm_readv; by the target, on receiving a record; or by an RDMA device. */
enum way {
	WAY_NONE = STATS_NO_WAY,
	WAY_MAPPED = STATS_MAPPED,
	WAY_KERNEL = STATS_KERNEL,
	WAY_SERVED = STATS_SERVED,
	WAY_DEVICE = STATS_DEVICE,
};
enum access_kind { ACCESS_PUT, ACCESS_GET, ACCESS_ADD, ACCESS_COMPARE_SWAP };

/* Memory of this process that peers may reach. */
struct memory {
	char *base;
	uint64_t size;
	unsigned rights;
	int fd;                      /* the sealed memfd behind it, or -1 */
	bool lets_device_do_atomics; /* even a device that is not atomic with the processor */
	void *pins;                  /* the rdma path's registrations of it, for each link that uses it */
};

/* A target's permission for one peer to access a `struct memory` without further help. It travels in records. */
struct grant {
	uint64_t address, size;
	uint32_t rights, way;
	uint64_t token[3]; /* opaque outside the path */
};

/* A grant as the initiator keeps it. Its way changes between WAY_KERNEL and WAY_MAPPED as the target shares its pages
 * in place, and makes them private again. */
struct remote {
	struct grant grant;
	char *mapping;       /* the initiator's view of the memory, for WAY_MAPPED */
	int mapper;          /* the process that has `mapping`, which its forked children lack */
	uint64_t area_inode; /* the target's area that was last mapped, or tried; or 0 */
};

/* One put, get or atomic operation. `offset` is into the target's memory, and `local` is the initiator's buffer. */
struct access {
	enum access_kind kind;
	uint64_t offset, size;
	char *local;
	uint64_t operand, expected, before; /* for atomics */
	struct memory *local_memory;        /* which `local` is in */
	uint64_t posted, request_number;    /* the rdma path's record of its progress */
};

/* -EINVAL for an empty range, or -EFAULT for one with a hole, which a peer's access would turn into a crash. */
int memory_check_range(const void *base, size_t size);
/* Drops the memory's device registrations. Once it returns, no device touches the memory. */
void memory_unpin(struct memory *memory);

static inline bool access_is_atomic(enum access_kind kind)
{
	return kind == ACCESS_ADD || kind == ACCESS_COMPARE_SWAP;
}

/* Checks an access against a region's rights, bounds and alignment, whatever the way. Returns 0, -EACCES, -ERANGE or
 * -EINVAL. */
static inline int access_check(const struct access *access, uint64_t address, uint64_t size, unsigned rights)
{
	unsigned needed = access->kind == ACCESS_PUT   ? RIGHT_WRITE
	                  : access->kind == ACCESS_GET ? RIGHT_READ
	                                               : RIGHT_ATOMIC;
	if (unlikely(!(rights & needed)))
		return -EACCES;
	if (unlikely(access->offset > size || access->size > size - access->offset))
		return -ERANGE;
	return unlikely(needed == RIGHT_ATOMIC && (address + access->offset) % sizeof(uint64_t)) ? -EINVAL : 0;
}

/* Copies as memcpy does, but stores the last byte last and only once, since programs spin on that byte and overwrite it
 * at once. `size` is not 0. */
static inline void store_last_byte_last(char *to, const char *from, size_t size)
{
	uint64_t word;
	/* Release, paired with the program's own acquire of that byte. */
	if (size >= sizeof word && (uintptr_t)(to + size) % sizeof word == 0) {
		memcpy(&word, from + size - sizeof word, sizeof word);
		if (size > sizeof word)
			memcpy(to, from, size - sizeof word);
		atomic_store_explicit((_Atomic uint64_t *)(void *)(to + size - sizeof word), word,
		                      memory_order_release);
	} else {
		char last = from[size - 1];
		memcpy(to, from, size - 1);
		atomic_store_explicit((_Atomic char *)(to + size - 1), last, memory_order_release);
	}
}

/* Does a checked access to memory that this process can address. */
static inline void access_apply(struct access *access, char *base)
{
	char *place = base + access->offset;
	if (access->kind == ACCESS_PUT) {
		store_last_byte_last(place, access->local, access->size);
	} else if (access->kind == ACCESS_GET) {
		memcpy(access->local, place, access->size);
		/* Paired with the target's release of a flag in these bytes: a later get sees what came before it. */
		atomic_thread_fence(memory_order_acquire);
	} else if (access->kind == ACCESS_ADD) {
		access->before = atomic_fetch_add((_Atomic uint64_t *)(void *)place, access->operand);
	} else {
		access->before = access->expected;
		atomic_compare_exchange_strong((_Atomic uint64_t *)(void *)place, &access->before, access->operand);
	}
}
