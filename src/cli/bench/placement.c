#include "cli/bench/placement.h"

#include "cli/kernel_file.h"
#include "cli/problem.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How two CPUs are related, from the best placement to the worst. */
enum relation { SEPARATE_CORES, SEPARATE_PACKAGES, SIBLING_THREADS, SAME_CPU, RELATION_COUNT };

void placement_host_id(char out[HOST_ID_MAX])
{
	kernel_file_read(out, HOST_ID_MAX, "/proc/sys/kernel/random/boot_id");
}

static long read_topology(int cpu, const char *name, long otherwise)
{
	char line[32];
	kernel_file_read(line, sizeof line, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
	return line[0] ? strtol(line, NULL, 10) : otherwise;
}

static enum relation relate(int a, int b)
{
	if (a == b)
		return SAME_CPU;
	if (read_topology(a, "physical_package_id", 0) != read_topology(b, "physical_package_id", 0))
		return SEPARATE_PACKAGES;
	/* Threads of one core have the same thread_siblings_list, so its first number identifies the core. */
	if (read_topology(a, "thread_siblings_list", a) == read_topology(b, "thread_siblings_list", b))
		return SIBLING_THREADS;
	return SEPARATE_CORES;
}

static int choose(const cpu_set_t *allowed, int peer_cpu)
{
	int best = 0;
	enum relation best_relation = RELATION_COUNT;
	for (int cpu = 0; cpu < CPU_SETSIZE && best_relation != SEPARATE_CORES; cpu++) {
		if (!CPU_ISSET((size_t)cpu, allowed))
			continue;
		enum relation relation = peer_cpu < 0 ? SEPARATE_CORES : relate(cpu, peer_cpu);
		if (relation < best_relation) {
			best = cpu;
			best_relation = relation;
		}
	}
	return best;
}

static int refuse_cpu(const cpu_set_t *allowed, int wanted)
{
	char names[NAME_LIST_MAX] = "", name[16];
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		snprintf(name, sizeof name, "%zu", cpu);
		if (CPU_ISSET(cpu, allowed))
			name_list_add(names, "", name);
	}
	return fail("--cpus cannot use CPU %d: choose from %s", wanted, names);
}

int placement_pin(int wanted, int peer_cpu, int *cpu)
{
	cpu_set_t set;
	*cpu = CPU_UNPINNED;
	if (sched_getaffinity(0, sizeof set, &set) < 0)
		return wanted < 0 ? 0 : fail("cannot tell which CPUs are allowed: %s", strerror(errno));
	/* A process that may use only one CPU is reported as pinned, even if that was not asked for. */
	if (wanted == CPU_UNPINNED && CPU_COUNT(&set) > 1)
		return 0;
	int chosen = wanted < 0 ? choose(&set, peer_cpu) : wanted;
	if (!CPU_ISSET((size_t)chosen, &set))
		return refuse_cpu(&set, chosen);
	CPU_ZERO(&set);
	CPU_SET((size_t)chosen, &set);
	if (sched_setaffinity(0, sizeof set, &set) < 0)
		return wanted < 0 ? 0 : fail("cannot run on CPU %d: %s", chosen, strerror(errno));
	*cpu = chosen;
	return 0;
}

bool placement_shares_cpu(const struct placement *placement)
{
	return placement->same_host && placement->client_cpu >= 0 && placement->client_cpu == placement->server_cpu;
}

const char *placement_relation(const struct placement *placement)
{
	static const char *const names[RELATION_COUNT] = {
		[SEPARATE_CORES] = "separate cores",
		[SEPARATE_PACKAGES] = "separate packages",
		[SIBLING_THREADS] = "two threads of one core",
		[SAME_CPU] = "one CPU",
	};
	if (!placement->same_host)
		return "two hosts";
	if (placement->client_cpu < 0 || placement->server_cpu < 0)
		return "one host";
	return names[relate(placement->client_cpu, placement->server_cpu)];
}
