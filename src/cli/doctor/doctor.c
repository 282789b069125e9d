/* The entry point of shunt doctor. It runs the checks in order, and derives the exit status from their findings. */
#include "cli/bench/process.h"
#include "cli/commands.h"
#include "cli/doctor/output.h"
#include "cli/forecast/forecast.h"

#include <stdio.h>
#include <stdlib.h>

enum scope { ALWAYS, WITHOUT_HOST, WITH_HOST };

static const struct check {
	const char *name;
	void (*run)(struct examination *examination, struct finding *finding);
	enum scope scope;
} checks[] = {
	{ "settings", check_settings, ALWAYS },
	{ "peer", check_peer, WITH_HOST },
	{ "shm", check_shm, ALWAYS },
	{ "rdma", check_rdma, ALWAYS },
	{ "tcp", check_tcp, ALWAYS },
	{ "preload", check_preload, ALWAYS },
	{ "one-sided", check_one_sided, WITHOUT_HOST },
	{ "kernel", check_kernel, ALWAYS },
	{ "seccomp", check_seccomp, ALWAYS },
	{ "membarrier", check_membarrier, ALWAYS },
	{ "locked-memory", check_locked_memory, ALWAYS },
	{ "descriptors", check_descriptors, ALWAYS },
	{ "cpu-quota", check_cpu_quota, ALWAYS },
	{ "cores", check_cores, WITHOUT_HOST },
};
enum { CHECK_COUNT = sizeof checks / sizeof *checks };
_Static_assert((int)CHECK_COUNT <= (int)FINDINGS_MAX, "each check needs room for its finding");

static void examine(struct examination *examination)
{
	const struct request *request = &examination->request;
	calls_try(&examination->calls, request->timeout_s);
	for (const struct check *check = checks; check < checks + CHECK_COUNT; check++) {
		if (check->scope == (request->host ? WITHOUT_HOST : WITH_HOST))
			continue;
		struct finding *finding = &examination->findings[examination->finding_count];
		finding->check = check->name;
		check->run(examination, finding);
		problem_clear();
		/* A check that a signal interrupted says nothing about the host, so its finding is dropped. */
		if (stop_signal)
			return;
		examination->finding_count++;
		if (!request->json)
			output_finding(finding);
	}
}

static int exit_status_of(const struct examination *examination)
{
	bool judges_all = !examination->request.demanded;
	int status = EXIT_SUCCESS;
	for (size_t i = 0; i < examination->finding_count; i++) {
		const struct finding *finding = &examination->findings[i];
		if (finding->verdict == VERDICT_FAILED && (judges_all || finding->is_essential))
			return EXIT_FAILURE;
		if (finding->verdict == VERDICT_WARNING && judges_all)
			status = EXIT_WARNING;
	}
	return status;
}

static int execute(struct examination *examination)
{
	process_catch_stop_signals();
	examine(examination);
	if (!stop_signal)
		return exit_status_of(examination);
	problem_set("interrupted");
	return EXIT_FAILURE;
}

int doctor_command(int argc, char **argv)
{
	static struct examination examination;
	int parsed = request_parse(argc, argv, &examination.request);
	if (examination.request.help) {
		fputs(request_help, stdout);
		return EXIT_SUCCESS;
	}
	if (parsed == 0 && examination.request.pid)
		return forecast_process(examination.request.pid, examination.request.json);
	int status = parsed < 0 ? EXIT_USAGE : execute(&examination);
	const char *error = problem_text()[0] ? problem_text() : NULL;
	if (examination.request.json)
		output_json(&examination, status, error);
	else if (!error)
		output_conclusion(&examination, status);
	if (error) {
		fflush(stdout);
		problem_print("shunt doctor");
		process_reraise_stop_signal();
	}
	return status;
}
