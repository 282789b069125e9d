/* Whether a put or a get on a program's own memory is one copy by the kernel. */
#include "cli/doctor/exchange.h"
#include "cli/doctor/resource_limits.h"
#include "cli/kernel_file.h"

#include <stdlib.h>
#include <string.h>

#define OR_ALLOCATE "take the regions from shunt_allocate, which needs no such right"

enum { YAMA_DESCENDANTS = 1, YAMA_ADMINISTRATORS, YAMA_NOBODY };

static void explain_refusal(struct finding *finding)
{
	char text[16];
	kernel_file_read(text, sizeof text, "/proc/sys/kernel/yama/ptrace_scope");
	long scope = strtol(text, NULL, 10);
	if (scope < YAMA_DESCENDANTS) {
		finding_cause(finding, "one process may not reach into another, and Yama is not the reason: a "
		                       "security module or a sandbox may forbid ptrace");
		return;
	}
	finding_cause(finding, "Yama limits ptrace: kernel.yama.ptrace_scope is %ld", scope);
	if (scope >= YAMA_NOBODY)
		finding_remedy(finding, "lower it, which takes a reboot; or " OR_ALLOCATE);
	else
		finding_remedy(finding,
		               "run 'sysctl kernel.yama.ptrace_scope=0', which lets any process debug others of its "
		               "user; or %s; or " OR_ALLOCATE,
		               scope == YAMA_DESCENDANTS ? "have each end call prctl(PR_SET_PTRACER) for the other"
		                                         : "give both ends CAP_SYS_PTRACE");
}

static bool is_copied_by_kernel(const struct examination *examination, const char *variant, struct finding *finding)
{
	const struct calls *calls = &examination->calls;
	struct exchange exchange = { .variant = variant, .path = PATH_SHM };
	if (!exchange_try(&exchange, &examination->request)) {
		finding_set(finding, VERDICT_FAILED, "puts or gets on registered memory do not work");
		finding_cause(finding, "%s", exchange.child_result.problem);
		if (!limits_explain_descriptors(exchange.child_result.problem, finding))
			calls_explain(calls, CALLS_OF_SHM | (calls->killing & CALLS_OF_KERNEL_COPY), finding);
		return false;
	}
	if (strcmp(exchange.way, "kernel") == 0)
		return true;
	finding_set(finding, VERDICT_WARNING, "slow on registered memory: the peer's library has to serve it");
	if (!calls_explain(calls, CALLS_OF_KERNEL_COPY, finding))
		explain_refusal(finding);
	return false;
}

void check_one_sided(struct examination *examination, struct finding *finding)
{
	if (!(examination->working_paths & path_bit(PATH_SHM)))
		finding_set(finding, VERDICT_SKIPPED, "it needs shm");
	else if (is_copied_by_kernel(examination, "get-malloc", finding) &&
	         is_copied_by_kernel(examination, "put-malloc-notify", finding))
		finding_set(finding, VERDICT_OK, "the kernel copied puts and gets, by process_vm");
}
