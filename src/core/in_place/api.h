/* What the preload tells the core that shares registered memory in place. The program must not be able to tell that its
 * pages are shared, so they are made private before anything that would show it. Each call keeps errno, and may be made
 * inside the program's allocator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Call once, to promise the calls below. Without that nothing is shared. */
void shunt_in_place_enable(void);
/* Ends all sharing for good, because some of those calls may no longer come. */
void shunt_in_place_disable(void);

/* Before a thread starts, before aio or io_uring is set up, and before a change of rights or of a memory limit. */
void shunt_in_place_end_all(void);
/* Before dup2 puts another file at that number, which may be one of shunt's. */
void shunt_in_place_free_descriptor(int fd);
/* Before madvise or mremap. `zeroes` says that the call is to discard the pages' bytes. */
void shunt_in_place_end_range(const void *base, size_t size, bool zeroes);

/* Around a fork for which no handler runs. */
void shunt_in_place_before_fork(void);
void shunt_in_place_after_fork(bool is_child);
