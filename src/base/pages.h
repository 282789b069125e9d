/* Memory straight from the kernel, for code that may run in a signal handler or inside the program's own malloc. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Whole pages. */
struct page_range {
	char *begin, *end;
};

struct page_range pages_around(const void *base, size_t size);

/* Maps zeroed pages, or returns NULL. `sharing` is MAP_PRIVATE or MAP_SHARED. */
void *pages_map(size_t size, int sharing);
void pages_unmap(void *pages, size_t size);
/* Points *place at `size` zeroed bytes unless it is set already, and returns *place; NULL if there is no memory. */
void *pages_install(_Atomic(void *) *place, size_t size);

/* A temporary buffer for the length of one call, or NULL. The last few that were given back are cached, so that a loop
 * maps nothing. */
void *scratch_take(size_t size);
void scratch_give(void *scratch);
