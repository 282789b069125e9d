/* Copies payload into and out of a ring, for the shm link and the rings of plain sockets.
 *
 * Which instructions are fastest depends on the processor, on how the two addresses are aligned, and on whether the
 * other end's core shares our cache, which a scheduler may change at any moment. Each can make a twofold difference. So
 * large copies have a default method and an alternative, and a periodic timed trial chooses between them. */
#pragma once

#include <stdatomic.h>

#include "base/iov.h"

/* The choice of method, and its timings, for one end's copies in one direction. Starts as zeros. Races between threads
 * only blur the estimate. */
struct copy_method {
	_Atomic uint32_t bytes; /* copied so far, wrapping; says when a trial is due */
	_Atomic uint32_t time_by_default, time_by_alternative;
	atomic_bool uses_alternative;
};

/* For more than INLINE_COPY_MAX bytes. */
void copy_large_into_ring(struct copy_method *method, char *to, const char *from, size_t size);
void copy_large_from_ring(struct copy_method *method, char *to, const char *from, size_t size);

static ALWAYS_INLINE void copy_into_ring(struct copy_method *method, char *to, const char *from, size_t size)
{
	if (size <= INLINE_COPY_MAX)
		copy_bytes(to, from, size);
	else
		copy_large_into_ring(method, to, from, size);
}

static ALWAYS_INLINE void copy_from_ring(struct copy_method *method, char *to, const char *from, size_t size)
{
	if (size <= INLINE_COPY_MAX)
		copy_bytes(to, from, size);
	else
		copy_large_from_ring(method, to, from, size);
}

/* As iov_gather and iov_scatter, with the ring's copy method. */

static inline void gather_into_ring(struct copy_method *method, struct iov_cursor *from, char *to, size_t count)
{
	if (iov_is_one_run(from, count)) {
		copy_into_ring(method, to, from->at, count);
		iov_step(from, count);
	} else {
		iov_gather_pieces(from, to, count);
	}
}

static inline void scatter_from_ring(struct copy_method *method, struct iov_cursor *to, const char *from, size_t count)
{
	if (iov_is_one_run(to, count)) {
		copy_from_ring(method, to->at, from, count);
		iov_step(to, count);
	} else {
		iov_scatter_pieces(to, from, count);
	}
}
