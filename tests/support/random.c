#include "support/random.h"

#include "support/environment.h"

struct random random_start(unsigned stream)
{
	return (struct random){ .state = (uint64_t)test_seed() << 32 | stream };
}

size_t random_below(struct random *random, size_t limit)
{
	/* Knuth's MMIX generator, whose high bits are the good ones. */
	random->state = random->state * 6364136223846793005U + 1442695040888963407U;
	return (random->state >> 33) % limit;
}

size_t random_size(struct random *random, size_t most)
{
	enum { EDGE = 16 };
	size_t bits = 64 - (size_t)__builtin_clzll(most);
	size_t power = (size_t)1 << random_below(random, bits);
	size_t size = power + random_below(random, power);
	if (power > EDGE && random_below(random, 2))
		size = power - EDGE + random_below(random, EDGE + 2);
	return size < most ? size : most;
}
