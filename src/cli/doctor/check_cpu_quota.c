/* Checks the tightest CPU quota among this process's cgroups and their ancestors, in cgroup v1 or v2. */
#include "cli/doctor/examination.h"
#include "cli/kernel_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One CPU for each of two spinning ends. */
enum { CPUS_WANTED = 2 };

struct quota {
	double cpus; /* 0 for none */
	const char *file;
	char folder[PATH_MAX];
};

static bool names_cpu(const char *list)
{
	char padded[PATH_MAX];
	snprintf(padded, sizeof padded, ",%s,", list);
	return strstr(padded, ",cpu,");
}

static bool find_group(bool is_unified, char out[PATH_MAX])
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];
	bool found = false;
	while (file && !found && fgets(line, sizeof line, file)) {
		char *rest = line;
		strsep(&rest, ":");
		const char *controllers = strsep(&rest, ":");
		found = rest && (is_unified ? !*controllers : names_cpu(controllers));
		if (found)
			snprintf(out, PATH_MAX, "%s", strsep(&rest, "\n"));
	}
	if (file)
		fclose(file);
	return found;
}

/* Replaces *tightest if this cgroup's quota is lower. A cgroup without a quota has "max" (v2) or -1 (v1). */
static void read_quota(const char *folder, bool is_unified, struct quota *tightest)
{
	char text[64], *end;
	const char *file = is_unified ? "cpu.max" : "cpu.cfs_quota_us";
	kernel_file_read(text, sizeof text, "%s/%s", folder, file);
	double allowed = strtod(text, &end);
	if (!is_unified)
		kernel_file_read(end = text, sizeof text, "%s/cpu.cfs_period_us", folder);
	double period = strtod(end, NULL);
	if (!(allowed > 0 && period > 0) || (tightest->cpus > 0 && allowed / period >= tightest->cpus))
		return;
	tightest->cpus = allowed / period;
	tightest->file = file;
	snprintf(tightest->folder, sizeof tightest->folder, "%s", folder);
}

/* Reads the quota of this process's cgroup and of each ancestor that the mount shows. A container's mount shows only
 * the part of the hierarchy under `root`. */
static void read_ancestor_quotas(const char *mount_point, const char *root, bool is_unified, struct quota *tightest)
{
	char group[PATH_MAX], folder[PATH_MAX];
	size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
	if (!find_group(is_unified, group) || strncmp(group, root, hidden) != 0 ||
	    (group[hidden] && group[hidden] != '/'))
		return;
	const char *below = strcmp(group + hidden, "/") == 0 ? "" : group + hidden;
	if (snprintf(folder, sizeof folder, "%s%s", mount_point, below) >= (int)sizeof folder)
		return;
	for (char *slash = strchr(folder, '\0'); slash; slash = strrchr(folder + strlen(mount_point), '/')) {
		*slash = '\0';
		read_quota(folder, is_unified, tightest);
	}
}

/* The kernel writes a space or a backslash in a name as three octal digits. */
static const char *unescape(char *name)
{
	char *out = name;
	for (const char *in = name; *in; in++) {
		bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;
		*out++ = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
		in += is_escape ? 3 : 0;
	}
	*out = '\0';
	return name;
}

static void examine_mount(const char *line, struct quota *tightest)
{
	char root[1024], mount_point[1024], type[16], options[256];
	const char *tail = strstr(line, " - ");
	if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, mount_point) != 2 ||
	    sscanf(tail, " - %15s %*s %255s", type, options) != 2)
		return;
	bool is_unified = strcmp(type, "cgroup2") == 0;
	if (is_unified || (strcmp(type, "cgroup") == 0 && names_cpu(options)))
		read_ancestor_quotas(unescape(mount_point), unescape(root), is_unified, tightest);
}

void check_cpu_quota(struct examination *examination, struct finding *finding)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	if (!mounts) {
		finding_set(finding, VERDICT_SKIPPED, "it needs /proc");
		return;
	}
	struct quota quota = { 0 };
	for (char line[PATH_MAX]; fgets(line, sizeof line, mounts);)
		examine_mount(line, &quota);
	fclose(mounts);
	if (!quota.file) {
		finding_set(finding, VERDICT_OK, "none");
	} else if (quota.cpus >= CPUS_WANTED) {
		finding_set(finding, VERDICT_OK, "%.4g CPUs", quota.cpus);
	} else if (examination->settings.spin_ns == 0) {
		finding_set(finding, VERDICT_OK, "%.4g of a CPU, and none is spent on spinning", quota.cpus);
	} else {
		finding_set(finding, VERDICT_WARNING,
		            "ends that spin can use it up, and then stall until it is renewed");
		finding_cause(finding, "%s/%s allows %.4g of a CPU", quota.folder, quota.file, quota.cpus);
		finding_remedy(finding, "allow a CPU for each busy end, with systemd's CPUQuota=, Docker's --cpus or "
		                        "Kubernetes' limits.cpu; or set SHUNT_SPIN=0");
	}
}
