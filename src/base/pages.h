/* Memory straight from the kernel, for code that may run in a signal handler or inside the program's own malloc. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Zeros, or NULL. `sharing` is MAP_PRIVATE or MAP_SHARED. */
void *pages_map(size_t size, int sharing);
void pages_unmap(void *pages, size_t size);
/* Makes *place point to that many zeros unless it is set already, and returns it; NULL if there is no memory. */
void *pages_install(_Atomic(void *) *place, size_t size);

/* For the length of one call. The last few given back are kept, so that a loop maps nothing. */
void *scratch_take(size_t size);
void scratch_give(void *scratch);
