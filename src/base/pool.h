/* A pool of reference-counted objects that can be allocated and freed in a signal handler: no lock, and no malloc.
 * Their memory is never unmapped and never changes type, so a stale pointer can still be tried with pooled_try_hold. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { POOL_CHUNK = 256, POOL_CHUNKS = 4096 };

/* The first member of each object. */
struct pooled {
	_Atomic uint32_t holders; /* 0 while free */
	uint32_t index;
	_Atomic uint32_t next_free; /* an index plus one */
};

/* Starts as zeros. Every call on one pool gives the same `size`. */
struct pool {
	_Atomic uint64_t first_free; /* low half: an index plus one; high half: a count of changes, against ABA */
	_Atomic uint32_t used;
	_Atomic(char *) chunks[POOL_CHUNKS];
};

/* Allocates an object, which holds zeros or what it held when freed; NULL if there is no memory. Fill it in, and then
 * call pooled_publish. */
void *pool_take(struct pool *pool, size_t size);
void pool_give(struct pool *pool, struct pooled *object);
/* The object with that index, which may be free; NULL if there is none. */
void *pool_at(struct pool *pool, size_t size, uint32_t index);
/* Holds the first object in use at or after *index, and moves *index past it. NULL at the end. */
void *pool_hold_next(struct pool *pool, size_t size, uint32_t *index);

static inline void pooled_publish(struct pooled *object)
{
	/* Release, paired with the acquire in pooled_try_hold: the object is whole. */
	atomic_store_explicit(&object->holders, 1, memory_order_release);
}

/* Takes a reference, unless the object is free. Afterwards check that the pointer is still where it was found: the
 * object may have been reused. */
static inline bool pooled_try_hold(struct pooled *object)
{
	uint32_t holders = atomic_load_explicit(&object->holders, memory_order_relaxed);
	/* Acquire, paired with the release in pooled_publish. */
	while (holders)
		if (atomic_compare_exchange_weak_explicit(&object->holders, &holders, holders + 1, memory_order_acquire,
		                                          memory_order_relaxed))
			return true;
	return false;
}

/* Takes another reference. The caller has one already, so no ordering is needed. */
static inline void pooled_hold(struct pooled *object)
{
	atomic_fetch_add_explicit(&object->holders, 1, memory_order_relaxed);
}

/* Drops a reference. True if it was the last: the caller then calls pool_give. */
static inline bool pooled_release(struct pooled *object)
{
	/* Acquire and release, paired with itself in other holders: the last sees all that the others did. */
	return atomic_fetch_sub_explicit(&object->holders, 1, memory_order_acq_rel) == 1;
}
