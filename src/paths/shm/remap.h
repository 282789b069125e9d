/* Putting a memfd in the place of some of the program's private pages, and taking it away again, with the same bytes
 * there throughout. paths/shm/areas.c decides when. Nothing here calls malloc.
 *
 * Call these with signals blocked and with no peer's access under way, unless a function says otherwise. The caller is
 * *alone* if no other thread of the process can touch the pages. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct remapped {
	char *begin;
	size_t size;
	int fd, flags; /* the memfd; and the flags with which mmap makes what was there before */
	uint64_t inode;
	char path[48]; /* as /proc shows it */
};

/* Makes the memfd for `size` bytes at `begin`. Returns 0 or a negative errno. */
int remap_open(struct remapped *out, char *begin, size_t size, int flags);
/* Frees the memfd's pages, which peers may keep mapped, and closes it. */
void remap_close(struct remapped *pages);

/* The caller must be alone. Returns 0, or a negative errno with the pages as they were. */
int remap_share(const struct remapped *pages);
/* Whether the memfd is still mapped as remap_share left it. The program may have unmapped or moved any part. */
bool remap_is_intact(const struct remapped *pages);
/* Makes every mapping of the memfd private, wherever it now is. `maps_fd` is /proc/self/maps. For a caller that is not
 * alone they become private mappings of the memfd, which are never shared again, and refuse MADV_FREE. */
bool remap_make_private(const struct remapped *pages, int maps_fd, bool is_alone);

/* Zeroes the shared pages that lie in the range, as MADV_DONTNEED would have if they were private. An access may be
 * under way. */
void remap_zero(const struct remapped *pages, int maps_fd, const char *begin, size_t size);

/* One flag that a process and its forked children see. */
void remap_set_flag(const struct remapped *pages, bool is_set);
bool remap_flag_is_set(const struct remapped *pages);
