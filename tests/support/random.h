/* Repeatable random numbers, from SHUNT_TEST_SEED. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct random {
	uint64_t state;
};

/* Different streams give unrelated numbers. */
struct random random_start(unsigned stream);
size_t random_below(struct random *random, size_t limit);
/* Returns a size from 1 to `most`: as often tiny as huge, and often at or beside a power of two, where edge cases
 * are. */
size_t random_size(struct random *random, size_t most);
