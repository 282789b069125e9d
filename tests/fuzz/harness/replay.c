/* Drives a target in any build: through the files that are named, or else its seeds and seeded mutations of them. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz/harness/target.h"
#include "support/environment.h"

enum { SEEDS_MAX = 256, INPUT_MAX = 64 * KIB, SPAN_MAX = 256 };

struct sample {
	uint8_t *bytes;
	size_t size;
};
static struct sample seeds[SEEDS_MAX];
static size_t seed_count;
static int kept_fd = -1;

static struct sample copy_of(const void *bytes, size_t size)
{
	uint8_t *copy = malloc(max_size(size, 1));
	require(copy);
	return (struct sample){ memcpy(copy, bytes, size), size };
}

void add_seed(const void *bytes, size_t size)
{
	require(seed_count < SEEDS_MAX && size <= INPUT_MAX);
	seeds[seed_count++] = copy_of(bytes, size);
}

/* From a copy of the exact size, so that a sanitizer sees a read past the end. */
static void run(const uint8_t *bytes, size_t size)
{
	struct sample exact = copy_of(bytes, size);
	if (kept_fd >= 0)
		require(pwrite(kept_fd, bytes, size, 0) == (ssize_t)size && ftruncate(kept_fd, (off_t)size) == 0);
	alarm((unsigned)case_limit_ms() / 1000); /* a hang ends in SIGALRM */
	target_run(exact.bytes, exact.size);
	free(exact.bytes);
}

static size_t mutate(struct random *random, uint8_t *bytes, size_t size)
{
	const struct sample *other = &seeds[random_below(random, seed_count)];
	size_t at = random_below(random, size + 1), span = random_size(random, SPAN_MAX);
	size_t from = random_below(random, other->size + 1), here = min_size(span, size - at);
	switch (random_below(random, 4)) {
	case 0:
		memmove(bytes + at, bytes + at + here, size - at - here);
		return size - here;
	case 1:
		span = min_size(min_size(span, other->size - from), INPUT_MAX - size);
		memmove(bytes + at + span, bytes + at, size - at);
		memcpy(bytes + at, other->bytes + from, span);
		return size + span;
	case 2:
		for (size_t i = 0; i < here; i++)
			bytes[at + i] = (uint8_t)random_below(random, UINT8_MAX + 1);
		return size;
	default:
		if (at < size)
			bytes[at] ^= 1 << random_below(random, CHAR_BIT);
		return size;
	}
}

static void run_mutations(void)
{
	static uint8_t bytes[INPUT_MAX];
	struct random random = random_start(0);
	for (int left = scaled((int)target.short_runs, (int)target.short_runs); left > 0; left--) {
		/* With no coverage to guide them, mutations seldom change a script's first choices. */
		if (!target.make_seeds && left % 4 != 0) {
			run(bytes, make_script(&random, bytes));
			continue;
		}
		const struct sample *seed = &seeds[random_below(&random, seed_count)];
		size_t size = seed->size;
		memcpy(bytes, seed->bytes, size);
		for (size_t count = random_size(&random, 4); count > 0; count--)
			size = mutate(&random, bytes, size);
		run(bytes, size);
	}
}

int main(int count, char **arguments)
{
	char kept[PATH_MAX];
	target_start();
	if (count > 1) {
		size_t first = seed_count;
		for (int i = 1; i < count; i++)
			add_file_seed(arguments[i]);
		for (size_t i = first; i < seed_count; i++)
			run(seeds[i].bytes, seeds[i].size);
		return 0;
	}
	snprintf(kept, sizeof kept, "%s.input", program_invocation_name);
	kept_fd = open(kept, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	dprintf(STDOUT_FILENO, "SHUNT_TEST_SEED=%u: %zu seeds and %u mutations. An input that fails is left in %s\n",
	        test_seed(), seed_count, target.short_runs, kept);
	for (size_t i = 0; i < seed_count; i++)
		run(seeds[i].bytes, seeds[i].size);
	run_mutations();
	unlink(kept);
	return 0;
}
