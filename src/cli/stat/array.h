/* A growable array of items of one type. Initialise it to zero. */
#pragma once

#include "cli/problem.h"

#include <stdlib.h>
#include <string.h>

struct array {
	void *items;
	size_t count, room;
};

static inline int array_append(struct array *array, const void *item, size_t size)
{
	if (array->count == array->room) {
		const size_t room = array->room ? 2 * array->room : 16;
		void *items = reallocarray(array->items, room, size);
		if (!items)
			return fail("out of memory");
		array->items = items;
		array->room = room;
	}
	memcpy((char *)array->items + array->count++ * size, item, size);
	return 0;
}

/* Unlike qsort and bsearch, array_sort and array_find accept an empty array, whose `items` is NULL. */
static inline void array_sort(struct array *array, size_t size, int (*compare)(const void *, const void *))
{
	if (array->count)
		qsort(array->items, array->count, size, compare);
}

static inline void *array_find(const struct array *array, const void *key, size_t size,
                               int (*compare)(const void *, const void *))
{
	return array->count ? bsearch(key, array->items, array->count, size, compare) : NULL;
}

static inline void array_free(struct array *array)
{
	free(array->items);
	*array = (struct array){ 0 };
}

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))
