/* The seccomp and membarrier checks, which report the results of the system-call probes (calls.h). */
#include "cli/doctor/examination.h"

void check_seccomp(struct examination *examination, struct finding *finding)
{
	const struct calls *calls = &examination->calls;
	char refused[NAME_LIST_MAX] = "";
	for (enum call call = 0; call < CALL_COUNT; call++)
		if (call_is_filtered(calls, call))
			name_list_add(refused, "", call_name(call));
	if (!*refused) {
		finding_set(finding, VERDICT_OK, "%s",
		            calls->is_filtered ? "a filter is in force, and allows the calls tried" : "no filter");
		return;
	}
	finding_set(finding, VERDICT_WARNING, "a filter stops calls that shunt makes");
	finding_cause(finding, "it does not allow %s", refused);
	finding_remedy(finding, "allow them in the container's seccomp profile, or in the systemd unit");
}

void check_membarrier(struct examination *examination, struct finding *finding)
{
	if (!calls_explain(&examination->calls, 1U << CALL_MEMBARRIER, finding))
		finding_set(finding, VERDICT_OK, "available");
	else
		finding_set(finding, VERDICT_WARNING, "unavailable, so every call pays for atomic instructions");
}
