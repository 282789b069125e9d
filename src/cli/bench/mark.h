/* The last byte of a one-sided write, which tells an end that watches it that the whole write has landed. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* A turn's last write carries its mark. Any before it carry numbers from MARK_NONE up, which show progress. */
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
	/* Acquire, paired with the library's release of a write's last byte: whoever sees it sees the rest. */
	return atomic_load_explicit((const _Atomic unsigned char *)&bytes[size - 1], memory_order_acquire);
}
