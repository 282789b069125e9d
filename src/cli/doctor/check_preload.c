/* Whether `shunt run` moves a plain TCP connection to shared memory. */
#include "cli/commands.h"
#include "cli/doctor/examination.h"
#include "cli/doctor/isolate.h"
#include "cli/doctor/plain_tcp.h"
#include "cli/doctor/resource_limits.h"
#include "cli/kernel_release.h"
#include "cli/prefix.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REPORTED_REASON "stayed on tcp: "

static int run_plain_tcp(void *unused)
{
	(void)unused;
	/* Seen from libexec/shunt/shunt, the prefix is libexec. */
	char launcher[PATH_MAX], program[PATH_MAX];
	if (prefix_path("../bin/shunt", launcher) < 0 || prefix_path("shunt/shunt", program) < 0)
		return FAILED;
	/* Only the start of the output is kept, and log lines could push the report out of it. */
	unsetenv("SHUNT_LOG");
	execl(launcher, "shunt", "run", "--eager", "--report", "--", program, DOCTOR_PLAIN_TCP, (char *)NULL);
	return fail("cannot run %s: %s", launcher, strerror(errno));
}

/* Copies the text from the end of `label` to the end of its line. False if `output` does not contain `label`. */
static bool find_after(const char *output, const char *label, char out[PROBLEM_MAX])
{
	const char *found = strstr(output, label);
	if (found)
		snprintf(out, PROBLEM_MAX, "%.*s", (int)strcspn(found + strlen(label), "\n"), found + strlen(label));
	return found;
}

/* Finds the fallback reason in the two ends' reports. Prefers a specific reason to one that only says that the peer had
 * "a reason of its own". */
static void find_reason(const char *output, char out[PROBLEM_MAX])
{
	while (find_after(output, REPORTED_REASON, out) && strstr(out, "a reason of its own"))
		output = strstr(output, REPORTED_REASON) + 1;
}

void check_preload(struct examination *examination, struct finding *finding)
{
	if (!(examination->settings.paths & path_bit(PATH_SHM))) {
		finding_set(finding, VERDICT_SKIPPED, "it needs shm");
		return;
	}
	struct utsname kernel;
	if (kernel_is_too_old(&kernel)) {
		finding_set(finding, VERDICT_SKIPPED, "it needs Linux " OLDEST_KERNEL);
		return;
	}
	struct child_result child_result;
	char text[PROBLEM_MAX] = "";
	bool ran = isolate(run_plain_tcp, text, 0, examination->request.timeout_s, &child_result);
	if (ran && find_after(child_result.output, PLAIN_TCP_MOVED, text)) {
		finding_set(finding, VERDICT_OK, "a plain TCP connection moved to shm: %s", text);
		return;
	}
	if (ran && find_after(child_result.output, PLAIN_TCP_STAYED, text)) {
		finding_set(finding, VERDICT_FAILED, "a plain TCP connection did not move: %s", text);
		snprintf(text, sizeof text, "the preload gave no reason, and may not have been loaded");
		find_reason(child_result.output, text);
	} else {
		finding_set(finding, VERDICT_FAILED, "a program did not work under 'shunt run'");
		snprintf(text, sizeof text, "%s", child_result.problem);
	}
	finding_cause(finding, "%s", text);
	if (strstr(text, "cannot read") && strstr(text, "libshunt-"))
		finding_remedy(finding, "install shunt again");
	else if (!limits_explain_descriptors(text, finding))
		calls_explain_failure(&examination->calls, CALLS_OF_PRELOAD, finding);
}
