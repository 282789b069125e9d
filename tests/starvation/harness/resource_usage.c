#include "starvation/harness/resource_usage.h"

#include "starvation/harness/allocator.h"
#include "support/suite.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static int own_folder;

void resource_usage_prepare(void)
{
	own_folder = assert_ok(open("/proc/self", O_PATH | O_DIRECTORY));
}

static long count_entries(const char *name)
{
	long count = 0;
	DIR *folder = fdopendir(assert_ok(openat(own_folder, name, O_RDONLY | O_DIRECTORY)));
	assert_non_null(folder);
	for (struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

static long count_shared_mappings(void)
{
	char line[512];
	long count = 0;
	FILE *maps = fdopen(assert_ok(openat(own_folder, "maps", O_RDONLY)), "r");
	assert_non_null(maps);
	while (fgets(line, sizeof line, maps))
		count += strstr(line, "-s ") != NULL;
	fclose(maps);
	return count;
}

struct resource_usage resource_usage_now(void)
{
	return (struct resource_usage){ live_blocks(), count_entries("fd"), count_shared_mappings(),
		                        count_entries("task") };
}

bool resource_usage_is_within(struct resource_usage actual, struct resource_usage allowed)
{
	return actual.blocks <= allowed.blocks && actual.descriptors <= allowed.descriptors &&
	       actual.shared_mappings <= allowed.shared_mappings && actual.threads <= allowed.threads;
}
