#include "preload/harness/tracing.h"

#include "support/suite.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

static int await_status(pid_t thread)
{
	int status;
	assert_int_equal(waitpid(thread, &status, __WALL), thread);
	return status;
}

void begin_tracing(pid_t thread)
{
	if (ptrace(PTRACE_SEIZE, thread, NULL, PTRACE_O_TRACESYSGOOD) != 0)
		skip_for_lack_of("ptrace");
	assert_ok(ptrace(PTRACE_INTERRUPT, thread, NULL, NULL));
	const int status = await_status(thread);
	assert_true(WIFSTOPPED(status));
}

long run_to_next_stop(pid_t thread)
{
	struct __ptrace_syscall_info info = { 0 };
	assert_ok(ptrace(PTRACE_SYSCALL, thread, NULL, NULL));
	const int status = await_status(thread);
	if (!WIFSTOPPED(status))
		return THREAD_ENDED;
	if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
		assert_ok(ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info));
	return info.op == PTRACE_SYSCALL_INFO_ENTRY ? (long)info.entry.nr : NOT_A_CALL;
}

static bool names_service_thread(const char *comm_file)
{
	char name[32];
	FILE *file = fopen(comm_file, "re");
	if (!file)
		return false;
	const bool does = fgets(name, sizeof name, file) && strcmp(name, "shunt\n") == 0;
	fclose(file);
	return does;
}

pid_t service_thread_of(pid_t pid)
{
	char pattern[48];
	glob_t names;
	pid_t thread = 0;
	const size_t id_at = (size_t)snprintf(pattern, sizeof pattern, "/proc/%d/task/*/comm", pid) - strlen("*/comm");
	assert_int_equal(glob(pattern, 0, NULL, &names), 0);
	for (size_t i = 0; i < names.gl_pathc; i++)
		if (names_service_thread(names.gl_pathv[i]))
			thread = (pid_t)strtol(names.gl_pathv[i] + id_at, NULL, 10);
	globfree(&names);
	return thread;
}
