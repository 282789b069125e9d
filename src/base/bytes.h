/* Sizes, and little-endian fields at any alignment. */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Two lines, because some processors fetch them in pairs. */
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

/* A call of memcpy costs more than copying a line or two.  */
static inline __attribute__((always_inline)) void copy_bytes(char *to, const char *from, size_t size)
{
	if (size - 33 < 32) {
		memcpy(to + size - 32, from + size - 32, 32);
		memcpy(to, from, 32);
	} else if (size - 16 <= 16) {
		memcpy(to + size - 16, from + size - 16, 16);
		memcpy(to, from, 16);
	} else if (size - 8 < 8) {
		memcpy(to + size - 8, from + size - 8, 8);
		memcpy(to, from, 8);
	} else {
		memcpy(to, from, size);
	}
}

/* After copying from memory that a peer can write: keeps the compiler from reading the original instead. */
#define keep_private(pointer) __asm__("" : "+m"(*(pointer)))
