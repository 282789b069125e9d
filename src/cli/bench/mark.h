/* The mark is the last byte of a one-sided write. In the put and riowrite tests the target polls it to learn that the
 * whole write has arrived. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* The last write of a turn carries a mark below MARK_NONE. Earlier writes carry values from MARK_NONE up, whose changes
 * show progress. */
enum { MARK_NONE = 0x80 };

static inline unsigned char mark_of_turn(uint64_t turn)
{
	return (unsigned char)(turn % MARK_NONE);
}

static inline unsigned char mark_of_progress(uint64_t writes)
{
	return (unsigned char)(writes | MARK_NONE);
}

static inline unsigned char mark_read(const unsigned char *bytes, size_t size)
{
	/* Acquire, paired with the library's release of a write's last byte: a reader that sees the mark sees the whole
	 * write. */
	return atomic_load_explicit((const _Atomic unsigned char *)&bytes[size - 1], memory_order_acquire);
}
