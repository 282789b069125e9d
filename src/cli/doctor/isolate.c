#include "cli/doctor/isolate.h"

#include "cli/bench/clock.h"
#include "cli/bench/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct shared {
	char problem[PROBLEM_MAX];
	max_align_t data[];
};

static _Noreturn void attempt_and_exit(int (*attempt)(void *data), struct shared *shared, const int ends[2])
{
	/* Being killed by seccomp is an expected result, and should leave no core file. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	close(ends[0]);
	dup2(ends[1], STDOUT_FILENO);
	dup2(ends[1], STDERR_FILENO);
	if (ends[1] > STDERR_FILENO)
		close(ends[1]);
	int status = attempt(shared->data);
	if (status < 0)
		snprintf(shared->problem, sizeof shared->problem, "%s", problem_text());
	_exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* False if some process still held the pipe at the deadline. */
static bool read_to_end(int fd, uint64_t deadline_ns, char out[ISOLATE_OUTPUT_MAX])
{
	char surplus[ISOLATE_OUTPUT_MAX];
	for (size_t used = 0; process_await(poll, fd, POLLIN, deadline_ns) == 0;) {
		size_t room = ISOLATE_OUTPUT_MAX - 1 - used;
		ssize_t got = room ? read(fd, out + used, room) : read(fd, surplus, sizeof surplus);
		if (got == 0)
			return true;
		if (got > 0 && room)
			used += (size_t)got;
	}
	return false;
}

static int await_child(pid_t child, int fd, int timeout_s, struct shared *shared, struct child_result *child_result)
{
	if (!read_to_end(fd, now_ns() + (uint64_t)timeout_s * NS_PER_S, child_result->output)) {
		/* Do not wait for the child: a process that hangs in a driver may never die. */
		kill(child, SIGKILL);
		child_result->timed_out = true;
		return fail("the try did not end within %d s", timeout_s);
	}
	int status;
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return fail("cannot wait for the try: %s", strerror(errno));
	if (WIFSIGNALED(status)) {
		child_result->signal = WTERMSIG(status);
		return fail("the try was killed: %s", strsignal(child_result->signal));
	}
	if (WEXITSTATUS(status) == 0)
		return 0;
	if (shared->problem[0])
		return fail("%s", shared->problem);
	for (char *end; (end = strchr(child_result->output, '\n'));)
		*end = end[1] ? ' ' : '\0';
	return fail("the try ended with status %d: %s", WEXITSTATUS(status), child_result->output);
}

static int run_child(int (*attempt)(void *data), struct shared *shared, int timeout_s,
                     struct child_result *child_result)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail("cannot make a pipe: %s", strerror(errno));
	pid_t child = process_fork();
	if (child == 0)
		attempt_and_exit(attempt, shared, ends);
	close(ends[1]);
	int status = child < 0 ? FAILED : await_child(child, ends[0], timeout_s, shared, child_result);
	close(ends[0]);
	return status;
}

bool isolate(int (*attempt)(void *data), void *data, size_t size, int timeout_s, struct child_result *child_result)
{
	int status;
	*child_result = (struct child_result){ 0 };
	problem_clear();
	struct shared *shared =
		mmap(NULL, sizeof *shared + size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED) {
		status = fail("cannot map memory: %s", strerror(errno));
	} else {
		memcpy(shared->data, data, size);
		status = run_child(attempt, shared, timeout_s, child_result);
		memcpy(data, shared->data, size);
		munmap(shared, sizeof *shared + size);
	}
	snprintf(child_result->problem, sizeof child_result->problem, "%s", problem_text());
	problem_clear();
	return status == 0;
}
