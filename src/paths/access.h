/* One-sided access, in the terms that the cores and the paths share. */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "base/sys.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian structs");

enum { RIGHT_READ = 1 << 0, RIGHT_WRITE = 1 << 1, RIGHT_ATOMIC = 1 << 2, ALL_RIGHTS = (1 << 3) - 1 };
enum way { WAY_NONE, WAY_MAPPED, WAY_KERNEL, WAY_SERVED, WAY_DEVICE };
enum access_kind { ACCESS_PUT, ACCESS_GET, ACCESS_ADD, ACCESS_COMPARE_SWAP };

/* Memory of this process that peers may reach. */
struct memory {
	char *base;
	uint64_t size;
	unsigned rights;
	int fd;                      /* the sealed memfd behind it, or -1 */
	bool lets_device_do_atomics; /* even one that is not atomic with the processor */
	void *pins;                  /* the rdma path's registrations of it, one for each device */
};

/* A target's leave for one peer to reach that memory with no more help. It travels in records. */
struct grant {
	uint64_t address, size;
	uint32_t rights, way;
	uint64_t token[3]; /* the path's own */
};

/* A grant as its holder keeps it. */
struct remote {
	struct grant grant;
	char *mapping;
};

struct access {
	enum access_kind kind;
	uint64_t offset, size;
	char *local;
	uint64_t operand, expected, before; /* for atomics */
	struct memory *local_memory;        /* which `local` is in */
	uint64_t posted, ticket;            /* a device's own */
};

/* -EINVAL for an empty range, or -EFAULT for one with a hole, which a peer's access would turn into a crash. */
int memory_check_range(const void *base, size_t size);
/* Once it returns, no device touches the memory. */
void memory_unpin(struct memory *memory);

static inline bool access_is_atomic(enum access_kind kind)
{
	return kind == ACCESS_ADD || kind == ACCESS_COMPARE_SWAP;
}

/* The one rule for every way: 0, -EACCES, -ERANGE or -EINVAL. */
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

/* Programs spin on the last byte and overwrite it at once, so it is stored last and only once. `size` is not 0. */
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
