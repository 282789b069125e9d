/* Copying into and out of a ring.
 *
 * Which instructions are fastest depends on the processor, on how the two addresses are aligned, and on whether the
 * other end's core shares our cache, which a scheduler may change at any moment. Each can make a twofold difference.
 * So large copies have a usual method and another, and now and then a contest decides between them. */
#pragma once

#include <stdatomic.h>

#include "base/iov.h"

/* What one end's copies in one direction have shown. Starts as zeros. Races between threads only blur the estimate. */
struct copy_method {
	_Atomic uint32_t bytes; /* since the last contest began */
	_Atomic uint32_t time_by_usual, time_by_other;
	atomic_bool other_has_won;
};

/* For more than INLINE_COPY_MAX bytes. */
void copy_large_into_ring(struct copy_method *habit, char *to, const char *from, size_t size);
void copy_large_from_ring(struct copy_method *habit, char *to, const char *from, size_t size);

static ALWAYS_INLINE void copy_into_ring(struct copy_method *habit, char *to, const char *from, size_t size)
{
	if (size <= INLINE_COPY_MAX)
		copy_bytes(to, from, size);
	else
		copy_large_into_ring(habit, to, from, size);
}

static ALWAYS_INLINE void copy_from_ring(struct copy_method *habit, char *to, const char *from, size_t size)
{
	if (size <= INLINE_COPY_MAX)
		copy_bytes(to, from, size);
	else
		copy_large_from_ring(habit, to, from, size);
}

/* These two are as iov_gather and iov_scatter. */

static inline void gather_into_ring(struct copy_method *habit, struct iov_cursor *from, char *to, size_t count)
{
	if (iov_is_one_run(from, count)) {
		copy_into_ring(habit, to, from->at, count);
		iov_step(from, count);
	} else {
		iov_gather_pieces(from, to, count);
	}
}

static inline void scatter_from_ring(struct copy_method *habit, struct iov_cursor *to, const char *from, size_t count)
{
	if (iov_is_one_run(to, count)) {
		copy_from_ring(habit, to->at, from, count);
		iov_step(to, count);
	} else {
		iov_scatter_pieces(to, from, count);
	}
}
