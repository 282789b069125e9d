#include "support/usage.h"

#include "support/check.h"
#include "support/clock.h"
#include "support/environment.h"
#include "support/runner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct rings {
	int mappings;
	size_t resident_bytes;
};

int open_descriptors(void)
{
	glob_t found;
	assert_int_equal(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found), 0);
	int count = (int)found.gl_pathc - 1; /* less the one that glob read through */
	int stats_pages = 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char target[64] = "";
		stats_pages +=
			readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 && strstr(target, "shunt-ledger");
	}
	globfree(&found);
	assert_in_range(stats_pages, 0, 1);
	return count - stats_pages;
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
		skip_for_lack_of("a high enough hard limit on descriptors");
	assert_ok(setrlimit(RLIMIT_NOFILE, &limits));
}

static struct rings measure_rings(void)
{
	struct rings rings = { 0 };
	char line[PATH_MAX];
	bool in_ring = false;
	FILE *maps = fopen("/proc/self/smaps", "re");
	assert_non_null(maps);
	while (fgets(line, sizeof line, maps)) {
		if (strstr(line, "memfd:shunt") && !strstr(line, "memfd:shunt-ledger")) {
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
	return measure_rings().mappings;
}

size_t ring_resident_bytes(void)
{
	return measure_rings().resident_bytes;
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

void expect_idle(void)
{
	enum { IDLE_MS = 500, CPU_MAX_MS = 25, SLEEPS_MAX = 20 };
	long cpu = cpu_used_ms(), sleeps = sleeps_so_far();
	sleep_ms(IDLE_MS);
	assert_in_range(cpu_used_ms() - cpu, 0, CPU_MAX_MS * timeout_factor());
	/* Waking on a short timer is cheap, but it is not idle. */
	assert_in_range(sleeps_so_far() - sleeps, 0, SLEEPS_MAX);
}

static size_t number_after(const char *path, const char *label)
{
	char line[PATH_MAX];
	bool found = false;
	FILE *file = fopen(path, "re");
	assert_non_null(file);
	while (!found && fgets(line, sizeof line, file))
		found = strncmp(line, label, strlen(label)) == 0;
	fclose(file);
	assert_true(found);
	return strtoul(line + strlen(label), NULL, 10);
}

size_t resident_bytes(void)
{
	return (number_after("/proc/self/status", "RssAnon:") + number_after("/proc/self/status", "RssShmem:")) * 1024;
}

size_t address_space_bytes(void)
{
	return number_after("/proc/self/status", "VmSize:") * 1024;
}

int running_threads(void)
{
	return (int)number_after("/proc/self/status", "Threads:");
}

bool sanitized(void)
{
	return dlsym(RTLD_DEFAULT, "__asan_init") || dlsym(RTLD_DEFAULT, "__tsan_init");
}

void skip_under_thread_sanitizer(const char *reason)
{
	if (!dlsym(RTLD_DEFAULT, "__tsan_init"))
		return;
	print_error("not under ThreadSanitizer: ");
	skip_by_design(reason);
}

long udp_packets_sent(void)
{
	enum { OUT_DATAGRAMS_COLUMN = 4 };
	char line[PATH_MAX];
	long count = -1;
	FILE *file = fopen("/proc/self/net/snmp", "re");
	assert_non_null(file);
	/* The row of numbers follows the row of names, so its value is the one that remains. */
	while (fgets(line, sizeof line, file)) {
		char *at = line + strlen("Udp:");
		if (strncmp(line, "Udp:", strlen("Udp:")) == 0)
			for (int column = 0; column < OUT_DATAGRAMS_COLUMN; column++)
				count = strtol(at, &at, 10);
	}
	fclose(file);
	return assert_ok(count);
}
