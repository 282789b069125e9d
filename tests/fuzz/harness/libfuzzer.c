/* Hands a target to libFuzzer. The seeds go into the folder that SHUNT_FUZZ_CORPUS names. */
#include <limits.h>
#include <stdlib.h>

#include "fuzz/harness/target.h"

void add_seed(const void *bytes, size_t size)
{
	static unsigned count;
	const char *corpus = getenv("SHUNT_FUZZ_CORPUS");
	char path[PATH_MAX];
	if (!corpus)
		return;
	snprintf(path, sizeof path, "%s/seed-%u", corpus, count++);
	FILE *file = fopen(path, "we");
	require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	(void)count, (void)arguments;
	target_start();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	target_run(bytes, size);
	return 0;
}
