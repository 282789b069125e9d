#include "scale/harness/footprint.h"

#include "support/suite.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Returns the number after `label` in a file of /proc, or the count of its lines if `label` is NULL. */
static long number_in(const char *folder, const char *name, const char *label)
{
	char path[PATH_MAX], line[PATH_MAX];
	long lines = 0, number = -1;
	snprintf(path, sizeof path, "%s/%s", folder, name);
	FILE *file = fopen(path, "re");
	if (!file) /* a thread may just have ended */
		return -1;
	for (; fgets(line, sizeof line, file); lines++)
		if (label && strncmp(line, label, strlen(label)) == 0)
			number = strtol(line + strlen(label), NULL, 10);
	fclose(file);
	return label ? number : lines;
}

static glob_t entries_of(const char *folder, const char *name)
{
	char pattern[PATH_MAX];
	glob_t found;
	snprintf(pattern, sizeof pattern, "%s/%s/*", folder, name);
	assert_int_equal(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
	return found;
}

static long sleeps_of(const char *folder)
{
	glob_t threads = entries_of(folder, "task");
	long sleeps = 0;
	for (size_t i = 0; i < threads.gl_pathc; i++)
		sleeps += number_in(threads.gl_pathv[i], "status", "voluntary_ctxt_switches:");
	globfree(&threads);
	return sleeps;
}

static long descriptors_of(const char *folder)
{
	glob_t descriptors = entries_of(folder, "fd");
	long count = (long)descriptors.gl_pathc;
	globfree(&descriptors);
	return count;
}

static long cpu_us_of(pid_t pid)
{
	clockid_t clock;
	struct timespec used;
	assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
	assert_ok(clock_gettime(clock, &used));
	return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

struct footprint footprint_of(pid_t pid)
{
	char folder[sizeof "/proc/2147483647"];
	snprintf(folder, sizeof folder, "/proc/%d", pid);
	return (struct footprint){
		.private_bytes = (long)KIB * assert_ok(number_in(folder, "smaps_rollup", "Anonymous:")),
		.shared_bytes = (long)KIB * assert_ok(number_in(folder, "smaps_rollup", "Pss_Shmem:")),
		.page_table_bytes = (long)KIB * assert_ok(number_in(folder, "status", "VmPTE:")),
		.mappings = assert_ok(number_in(folder, "maps", NULL)),
		.descriptors = descriptors_of(folder),
		.threads = assert_ok(number_in(folder, "status", "Threads:")),
		.cpu_us = cpu_us_of(pid),
		.sleeps = sleeps_of(folder),
	};
}

struct footprint footprint_add(struct footprint a, int sign, struct footprint b)
{
	a.private_bytes += sign * b.private_bytes;
	a.shared_bytes += sign * b.shared_bytes;
	a.page_table_bytes += sign * b.page_table_bytes;
	a.mappings += sign * b.mappings;
	a.descriptors += sign * b.descriptors;
	a.threads += sign * b.threads;
	a.cpu_us += sign * b.cpu_us;
	a.sleeps += sign * b.sleeps;
	return a;
}

long footprint_bytes(struct footprint footprint)
{
	return footprint.private_bytes + footprint.shared_bytes + footprint.page_table_bytes;
}

long kernel_object_bytes(void)
{
	return (long)KIB * assert_ok(number_in("/proc", "meminfo", "Slab:"));
}
