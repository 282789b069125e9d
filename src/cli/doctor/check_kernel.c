/* Whether the kernel is one that shunt supports. */
#include "cli/doctor/examination.h"
#include "cli/kernel_release.h"

void check_kernel(struct examination *examination, struct finding *finding)
{
	(void)examination;
	struct utsname kernel;
	if (!kernel_is_too_old(&kernel)) {
		finding_set(finding, VERDICT_OK, "Linux %s", kernel.release);
		return;
	}
	finding_set(finding, VERDICT_WARNING, "not supported, so 'shunt run' leaves plain sockets on TCP");
	finding_cause(finding, "Linux %s is older than " OLDEST_KERNEL, kernel.release);
	finding_remedy(finding, "use Linux " OLDEST_KERNEL " or later");
}
