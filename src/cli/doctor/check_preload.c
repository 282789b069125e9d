/* Whether `shunt run` moves a plain TCP connection to shared memory. */
#include "base/fallback_reason.h"
#include "cli/bench/plain_echo.h"
#include "cli/doctor/exchange.h"
#include "cli/doctor/plain_tcp.h"
#include "cli/doctor/resource_limits.h"
#include "cli/kernel_release.h"

#include <stdio.h>
#include <string.h>

#define REPORTED_REASON "stayed on tcp: "

static int run_plain_tcp(void *unused)
{
	(void)unused;
	return plain_echo_exec(NULL, NULL);
}

static bool try_plain_tcp(const struct request *request, struct child_result *out)
{
	struct exchange exchange = { .is_plain = true };
	if (!request->host)
		return isolate(run_plain_tcp, &exchange, 0, request->timeout_s, out);
	bool ran = exchange_try(&exchange, request);
	*out = exchange.child_result;
	return ran;
}

/* Copies the text from the end of `label` to the end of its line. False if `output` does not contain `label`. */
static bool find_after(const char *output, const char *label, char out[PROBLEM_MAX])
{
	const char *found = strstr(output, label);
	if (found)
		snprintf(out, PROBLEM_MAX, "%.*s", (int)strcspn(found + strlen(label), "\n"), found + strlen(label));
	return found;
}

/* Finds the fallback reason in the two ends' reports. Prefers a specific reason to that of an end which
 * only had no answer. */
static void find_reason(const char *output, char out[PROBLEM_MAX])
{
	while (find_after(output, REPORTED_REASON, out) && strstr(out, reason_words(FALLBACK_NO_ANSWER)->text))
		output = strstr(output, REPORTED_REASON) + 1;
}

void check_preload(struct examination *examination, struct finding *finding)
{
	const struct request *request = &examination->request;
	if (!((request->host ? examination->working_paths : examination->settings.paths) & path_bit(PATH_SHM))) {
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
	bool ran = try_plain_tcp(request, &child_result);
	if (ran && find_after(child_result.output, PLAIN_TCP_MOVED, text)) {
		finding_set(finding, VERDICT_OK, "a plain TCP connection moved to shm: %s", text);
		return;
	}
	if (!ran && strstr(child_result.problem, "out of turn")) {
		finding_set(finding, VERDICT_SKIPPED, "the listener's release cannot try plain sockets");
		return;
	}
	if (ran && find_after(child_result.output, PLAIN_TCP_STAYED, text)) {
		/* Between two ends the cause is how they are deployed, and their connections still work. */
		finding_set(finding, request->host ? VERDICT_WARNING : VERDICT_FAILED,
		            "a plain TCP connection did not move: %s", text);
		snprintf(text, sizeof text, "the preload gave no reason, and may not have been loaded");
		find_reason(child_result.output, text);
	} else {
		finding_set(finding, VERDICT_FAILED, "a program did not work under 'shunt run'");
		snprintf(text, sizeof text, "%s", child_result.problem);
	}
	finding_cause(finding, "%s", text);
	if (strstr(text, "cannot read") && strstr(text, "libshunt-"))
		finding_remedy(finding, "install shunt again");
	else if (strstr(text, "SHUNT_DIR"))
		finding_remedy(finding, "name one folder in SHUNT_DIR at both ends, which both may write to and not "
		                        "everyone, and which is not sticky");
	else if (!limits_explain_descriptors(text, finding))
		calls_explain_failure(&examination->calls, CALLS_OF_PRELOAD, finding);
}
