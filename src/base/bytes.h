/* Size arithmetic, short inline copies, and little-endian fields at any alignment. Used by every layer. */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/inlining.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* How far apart two variables must be to avoid false sharing: two cache lines, which some processors fetch as a
 * pair. */
#define FALSE_SHARING_RANGE 128
enum { CACHE_LINE = 64, KIB = 1024, MIB = 1024 * 1024 };

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t round_up(size_t value, size_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline uint32_t load_le32(const void *from)
{
	uint32_t value;
	memcpy(&value, from, sizeof value);
	return le32toh(value);
}

static inline void store_le32(void *to, uint32_t value)
{
	value = htole32(value);
	memcpy(to, &value, sizeof value);
}

/* Copies the first and the last `end` bytes, which is everything if end <= size <= 2 * end. */
static ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t size, size_t end)
{
	memcpy(to + size - end, from + size - end, end);
	memcpy(to, from, end);
}

enum { INLINE_COPY_MAX = 128 };

/* As memcpy, but inline up to INLINE_COPY_MAX: the call would cost more than copying a cache line or two. */
static ALWAYS_INLINE void copy_bytes(char *to, const char *from, size_t size)
{
	if (size > 32) {
		if (size <= 64)
			copy_both_ends(to, from, size, 32);
		else if (size <= INLINE_COPY_MAX)
			copy_both_ends(to, from, size, 64);
		else
			memcpy(to, from, size);
	} else if (size > 16) {
		copy_both_ends(to, from, size, 16);
	} else if (size >= 8) {
		copy_both_ends(to, from, size, 8);
	} else if (size >= 4) {
		copy_both_ends(to, from, size, 4);
	} else if (size > 0) {
		to[size / 2] = from[size / 2];
		copy_both_ends(to, from, size, 1);
	}
}

/* A compiler barrier on *pointer. Use it on a copy of memory that a peer can write, so that the compiler does not read
 * the original again instead. */
#define keep_private(pointer) __asm__("" : "+m"(*(pointer)))
