/* Checks the SHUNT_* settings for wrong values, unknown names, and files or folders that cannot be written. */
#include "cli/doctor/examination.h"
#include "cli/nearest.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "SHUNT_"

enum { SETTING_NAME_MAX = 64 };

static void copy_name(const char *assignment, char out[SETTING_NAME_MAX])
{
	snprintf(out, SETTING_NAME_MAX, "%.*s", (int)strcspn(assignment, "="), assignment);
}

/* settings_read reports only the first wrong setting, so each is unset in turn to reveal the next. */
static bool explain_wrong_values(struct settings *settings, struct finding *finding)
{
	char names[NAME_LIST_MAX] = "", name[SETTING_NAME_MAX], causes[PROBLEM_MAX] = "";
	for (settings_read(settings); settings->problem[0]; settings_read(settings)) {
		size_t used = strlen(causes);
		snprintf(causes + used, sizeof causes - used, "%s%s", used ? "; " : "", settings->problem);
		copy_name(settings->problem, name);
		name_list_add(names, "", name);
		unsetenv(name);
	}
	if (!*names)
		return false;
	finding_set(finding, VERDICT_FAILED, "no path can be opened; the checks below use the defaults instead");
	finding_cause(finding, "%s", causes);
	finding_remedy(finding, "correct or unset %s", names);
	return true;
}

static bool can_append_to(const char *file)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof folder, "%s", file);
	return access(file, W_OK) == 0 || (errno == ENOENT && access(dirname(folder), W_OK | X_OK) == 0);
}

static bool explain_unwritable(const struct settings *settings, struct finding *finding)
{
	if (*settings->dir && access(settings->dir, W_OK | X_OK) < 0) {
		finding_cause(finding, "cannot create a file in SHUNT_DIR, %s: %s", settings->dir, strerror(errno));
		finding_set(finding, VERDICT_WARNING, "a listener here cannot offer shm to other network namespaces");
	} else if (*settings->log_file && !can_append_to(settings->log_file)) {
		finding_cause(finding, "cannot write SHUNT_LOG's file, %s: %s", settings->log_file, strerror(errno));
		finding_set(finding, VERDICT_WARNING, "the log cannot be kept");
	} else {
		return false;
	}
	finding_remedy(finding, "name a place that this user can write to");
	return true;
}

static bool explain_unusable_cores(const struct settings *settings, struct finding *finding)
{
	cpu_set_t own;
	if (CPU_COUNT(&settings->service_cores) == 0 || sched_getaffinity(0, sizeof own, &own) != 0)
		return false;
	if (sched_setaffinity(0, sizeof own, &settings->service_cores) == 0) {
		sched_setaffinity(0, sizeof own, &own);
		return false;
	}
	finding_cause(finding, "cannot move to any core in SHUNT_SERVICE_CORES: %s", strerror(errno));
	finding_set(finding, VERDICT_WARNING, "a setting is ignored");
	finding_remedy(finding, "name a core that is online, and in this process's cpuset");
	return true;
}

static bool is_known(const char *name)
{
	for (size_t i = 0; settings_name(i); i++)
		if (strcmp(name, settings_name(i)) == 0)
			return true;
	return false;
}

/* shunt's own tests set these. */
static bool is_for_tests(const char *name)
{
	return strcmp(name, PREFIX "BUILD") == 0 || strncmp(name, PREFIX "TEST_", strlen(PREFIX "TEST_")) == 0;
}

static struct advice advise_on(const char *name)
{
	const size_t skipped = strlen(PREFIX);
	struct nearest nearest = { .word = name + skipped, .length = strlen(name) - skipped };
	for (size_t i = 0; settings_name(i); i++)
		nearest_offer(&nearest, PREFIX, settings_name(i) + skipped);
	return nearest_advice(&nearest);
}

static void judge_names(struct finding *finding)
{
	char given[NAME_LIST_MAX] = "", name[SETTING_NAME_MAX];
	for (char **entry = environ; *entry; entry++) {
		copy_name(*entry, name);
		if (is_known(name)) {
			name_list_add(given, "", *entry);
		} else if (strncmp(name, PREFIX, strlen(PREFIX)) == 0 && !is_for_tests(name)) {
			finding_set(finding, VERDICT_WARNING, "a setting is ignored");
			finding_cause(finding, "shunt has no setting %s", name);
			finding_remedy(finding, "unset or correct it: %s", advise_on(name).text);
			return;
		}
	}
	finding_set(finding, VERDICT_OK, "%s", *given ? given : "the defaults");
}

void check_settings(struct examination *examination, struct finding *finding)
{
	finding->is_essential = true;
	if (!explain_wrong_values(&examination->settings, finding) &&
	    !explain_unwritable(&examination->settings, finding) &&
	    !explain_unusable_cores(&examination->settings, finding))
		judge_names(finding);
}
