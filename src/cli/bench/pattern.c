#include "cli/bench/pattern.h"

#include "cli/problem.h"

#include <endian.h>
#include <string.h>

enum { WORD = sizeof(uint64_t) };

static uint64_t word_at(uint64_t seed, size_t offset)
{
	/* Two large odd numbers spread the inputs, and the shift brings the high bits into the low bytes. */
	uint64_t mixed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) + offset * UINT64_C(0xbf58476d1ce4e5b9);
	return htole64(mixed ^ mixed >> 29);
}

static unsigned char byte_at(uint64_t seed, size_t offset)
{
	return (unsigned char)(le64toh(word_at(seed, offset - offset % WORD)) >> offset % WORD * 8);
}

void pattern_fill(unsigned char *bytes, size_t length, uint64_t seed)
{
	size_t at = 0;
	for (; length - at >= WORD; at += WORD) {
		uint64_t word = word_at(seed, at);
		memcpy(bytes + at, &word, WORD);
	}
	for (; at < length; at++)
		bytes[at] = byte_at(seed, at);
}

int pattern_check(const unsigned char *bytes, size_t length, uint64_t seed)
{
	size_t at = 0;
	for (; length - at >= WORD; at += WORD) {
		uint64_t word;
		memcpy(&word, bytes + at, WORD);
		if (word != word_at(seed, at))
			break;
	}
	for (; at < length; at++)
		if (bytes[at] != byte_at(seed, at))
			return fail("verification failed: byte %zu of a message is 0x%02x, not 0x%02x", at, bytes[at],
			            byte_at(seed, at));
	return 0;
}
