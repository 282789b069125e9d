/* The test pattern for --verify. It differs from message to message and has no short period, so it reveals bytes that
 * are lost, repeated, moved or left over in a ring, as well as corrupted ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each direction has seeds of its own, so that an echo does not verify. */
static inline uint64_t pattern_first_seed(bool from_client)
{
	return from_client ? 0 : UINT64_C(1) << 62;
}

void pattern_fill(unsigned char *bytes, size_t length, uint64_t seed);
/* Fails, naming the first wrong byte, unless `bytes` holds what pattern_fill writes for `seed`. */
int pattern_check(const unsigned char *bytes, size_t length, uint64_t seed);
