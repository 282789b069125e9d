/* Whether a change of the mapping of some of the program's pages (paths/shm/remap.h) could be noticed. In doubt, it
 * could. Nothing here calls malloc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns NULL if the pages are ordinary private memory, with no attribute that a new mapping would lack. *flags then
 * gets the flags with which mmap makes the same. Otherwise returns what is special about them. */
const char *pages_obstacle(const char *begin, size_t size, int *flags);
/* Whether this thread's stack or descriptor may lie in the pages, so that they change while they are copied. */
bool pages_are_in_use_here(const char *begin, size_t size);
/* Whether the kernel or a device may hold on to pages of this process, and would go on using the old ones. `maps_fd` is
 * /proc/self/maps. */
bool pages_may_be_held(int maps_fd);
