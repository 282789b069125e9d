/* Whether two ends can have separate cores of one package, among the CPUs that this process may use. */
#include "cli/bench/placement.h"
#include "cli/doctor/examination.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

/* From best to worst. Each `relation` must match a string that placement_relation returns. */
static const struct layout {
	const char *relation, *harm;
} layouts[] = {
	{ "separate cores", NULL },
	{ "separate packages", "every message would cross between packages" },
	{ "two threads of one core", "two ends would compete for one core" },
	{ "one CPU", "two ends would take turns, with a switch for every message" },
};
enum { LAYOUT_COUNT = sizeof layouts / sizeof *layouts };

static const struct layout *layout_of(const struct placement *pair)
{
	const char *relation = placement_relation(pair);
	const struct layout *layout = layouts;
	while (layout + 1 < layouts + LAYOUT_COUNT && strcmp(layout->relation, relation) != 0)
		layout++;
	return layout;
}

static const struct layout *find_best_pair(const cpu_set_t *allowed, struct placement *best)
{
	const struct layout *best_layout = layouts + LAYOUT_COUNT;
	for (int first = 0; first < CPU_SETSIZE; first++)
		for (int second = first; second < CPU_SETSIZE && best_layout != layouts; second++) {
			if (!CPU_ISSET((size_t)first, allowed) || !CPU_ISSET((size_t)second, allowed))
				continue;
			struct placement pair = { .client_cpu = first, .server_cpu = second, .same_host = true };
			const struct layout *layout = layout_of(&pair);
			if (layout < best_layout) {
				best_layout = layout;
				*best = pair;
			}
		}
	return best_layout;
}

void check_cores(struct examination *examination, struct finding *finding)
{
	(void)examination;
	cpu_set_t allowed;
	if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) {
		finding_set(finding, VERDICT_SKIPPED, "cannot tell which CPUs are allowed: %s", strerror(errno));
		return;
	}
	struct placement pair = { 0 };
	const struct layout *layout = find_best_pair(&allowed, &pair);
	if (!layout->harm) {
		finding_set(finding, VERDICT_OK, "%d CPUs; %d and %d are separate cores of one package",
		            CPU_COUNT(&allowed), pair.client_cpu, pair.server_cpu);
		return;
	}
	finding_set(finding, VERDICT_WARNING, "%s", layout->harm);
	if (pair.client_cpu == pair.server_cpu)
		finding_cause(finding, "this process may use only one CPU, number %d", pair.client_cpu);
	else
		finding_cause(finding, "the best two CPUs that this process may use, %d and %d, are %s",
		              pair.client_cpu, pair.server_cpu, layout->relation);
	finding_remedy(finding, "give the ends two cores of one package, %s",
	               CPU_COUNT(&allowed) < sysconf(_SC_NPROCESSORS_ONLN)
	                       ? "with taskset, systemd's AllowedCPUs= or Docker's --cpuset-cpus"
	                       : "on a machine that has them");
}
