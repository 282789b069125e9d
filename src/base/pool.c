#include "base/pool.h"

#include "base/inlining.h"
#include "base/pages.h"

/* The atomics here are sequentially consistent, each paired with the same word's use in the other functions. */

static uint64_t changed_to(uint64_t first_free, uint32_t link)
{
	return ((first_free >> 32) + 1) << 32 | link;
}

void *pool_at(struct pool *pool, size_t size, uint32_t index)
{
	char *chunk = index < POOL_CHUNK * POOL_CHUNKS ? pool->chunks[index / POOL_CHUNK] : NULL;
	return chunk ? chunk + index % POOL_CHUNK * size : NULL;
}

static void *take_fresh(struct pool *pool, size_t size)
{
	uint32_t index = pool->used;
	do {
		if (index >= POOL_CHUNK * POOL_CHUNKS ||
		    !pages_install((_Atomic(void *) *)&pool->chunks[index / POOL_CHUNK], POOL_CHUNK * size))
			return NULL;
	} while (!atomic_compare_exchange_weak(&pool->used, &index, index + 1));
	struct pooled *object = pool_at(pool, size, index);
	object->index = index;
	return object;
}

HOT void *pool_take(struct pool *pool, size_t size)
{
	for (uint64_t first = pool->first_free; (uint32_t)first;) {
		struct pooled *object = pool_at(pool, size, (uint32_t)first - 1);
		if (atomic_compare_exchange_weak(&pool->first_free, &first, changed_to(first, object->next_free)))
			return object;
	}
	return take_fresh(pool, size);
}

HOT void pool_give(struct pool *pool, struct pooled *object)
{
	uint64_t first = pool->first_free;
	do
		object->next_free = (uint32_t)first;
	while (!atomic_compare_exchange_weak(&pool->first_free, &first, changed_to(first, object->index + 1)));
}

void *pool_hold_next(struct pool *pool, size_t size, uint32_t *index)
{
	while (*index < pool->used) {
		struct pooled *object = pool_at(pool, size, (*index)++);
		if (pooled_try_hold(object))
			return object;
	}
	return NULL;
}
