#include "support/usage.h"

#include "support/check.h"
#include "support/runner.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

struct rings {
	int mappings;
	size_t resident_bytes;
};

int open_descriptors(void)
{
	glob_t found;
	assert_int_equal(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
	int count = (int)found.gl_pathc - 1; /* less the one that glob read through */
	globfree(&found);
	return count;
}

bool is_close_on_exec(int fd)
{
	return assert_ok(fcntl(fd, F_GETFD)) & FD_CLOEXEC;
}

void limit_descriptors(int limit)
{
	struct rlimit limits;
	assert_ok(getrlimit(RLIMIT_NOFILE, &limits));
	limits.rlim_cur = (rlim_t)limit;
	if (limits.rlim_cur > limits.rlim_max)
		skip_case();
	assert_ok(setrlimit(RLIMIT_NOFILE, &limits));
}

static struct rings survey_rings(void)
{
	struct rings rings = { 0 };
	char line[PATH_MAX];
	bool in_ring = false;
	FILE *maps = fopen("/proc/self/smaps", "re");
	assert_non_null(maps);
	while (fgets(line, sizeof line, maps)) {
		if (strstr(line, "memfd:shunt")) {
			rings.mappings++;
			in_ring = true;
		} else if (in_ring && strncmp(line, "Rss:", 4) == 0) {
			rings.resident_bytes += strtoul(line + 4, NULL, 10) * 1024;
			in_ring = false;
		}
	}
	fclose(maps);
	return rings;
}

int ring_mappings(void)
{
	return survey_rings().mappings;
}

size_t ring_resident_bytes(void)
{
	return survey_rings().resident_bytes;
}

static struct rusage own_usage(void)
{
	struct rusage usage;
	assert_ok(getrusage(RUSAGE_SELF, &usage));
	return usage;
}

long cpu_used_ms(void)
{
	struct rusage usage = own_usage();
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

long sleeps_so_far(void)
{
	return own_usage().ru_nvcsw;
}
