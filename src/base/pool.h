/* Counted objects that can be had and given back in a signal handler: no lock, and no malloc. Their memory is never
 * unmapped and never changes type, so a stale pointer can still be tried with pooled_try_hold. */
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
	_Atomic uint64_t first_free; /* an index plus one, under a count of changes */
	_Atomic uint32_t used;
	_Atomic(char *) chunks[POOL_CHUNKS];
};

/* An object as it was given back, or zeros; NULL if there is no memory. Fill it in, and then call pooled_publish. */
void *pool_take(struct pool *pool, size_t size);
void pool_give(struct pool *pool, struct pooled *object);
/* NULL if no object has that index. It may be free. */
void *pool_at(struct pool *pool, size_t size, uint32_t index);
/* Holds the first object in use at or after *index, and moves *index past it. NULL at the end. */
void *pool_hold_next(struct pool *pool, size_t size, uint32_t *index);

static inline void pooled_publish(struct pooled *object)
{
	/* Release, paired with the acquire in pooled_try_hold: the object is whole. */
	atomic_store_explicit(&object->holders, 1, memory_order_release);
}

/* Afterwards check that the pointer still comes from where it did: the object may have been used again. */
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

/* For one who holds it already, and so needs no ordering. */
static inline void pooled_hold(struct pooled *object)
{
	atomic_fetch_add_explicit(&object->holders, 1, memory_order_relaxed);
}

/* True for the last holder, who then gives it back. */
static inline bool pooled_release(struct pooled *object)
{
	/* Acquire and release, paired with itself in other holders: the last sees all that the others did. */
	return atomic_fetch_sub_explicit(&object->holders, 1, memory_order_acq_rel) == 1;
}
