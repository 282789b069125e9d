#include "support/child.h"

#include "support/check.h"
#include "support/clock.h"
#include "support/environment.h"
#include "support/runner.h"
#include "support/task.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t fork_now(void)
{
	fflush(NULL);
	pid_t pid = assert_ok(fork());
	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

pid_t fork_child(void)
{
	await_others_asleep();
	return fork_now();
}

pid_t fork_amid_threads(void)
{
	if (dlsym(RTLD_DEFAULT, "__asan_init"))
		skip_by_design("not under AddressSanitizer: its allocator could stay locked in the child");
	return fork_now();
}

void exit_child(void)
{
	_exit(EXIT_SUCCESS);
}

void wait_to_be_killed(void)
{
	for (;;)
		pause();
}

int reap_child(pid_t pid, int limit_ms)
{
	int status;
	for (int64_t deadline = now_ms() + limit_ms; now_ms() < deadline; sleep_ms(2))
		if (assert_ok(waitpid(pid, &status, WNOHANG)) == pid)
			return status;
	print_error("process %d was still running after %d ms\n", pid, limit_ms);
	kill(pid, SIGKILL);
	assert_ok(waitpid(pid, &status, 0));
	return status;
}

void expect_success(pid_t pid)
{
	assert_int_equal(reap_child(pid, case_limit_ms()), 0);
}

void kill_child(pid_t pid)
{
	assert_ok(kill(pid, SIGKILL));
	int status = reap_child(pid, wait_limit_ms());
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void stop_child(pid_t pid)
{
	int status;
	assert_ok(kill(pid, SIGSTOP));
	assert_ok(waitpid(pid, &status, WUNTRACED));
	assert_true(WIFSTOPPED(status));
}

void continue_child(pid_t pid)
{
	assert_ok(kill(pid, SIGCONT));
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

struct gate new_gate(void)
{
	struct gate gate;
	assert_ok(pipe(gate.ends));
	return gate;
}

void open_gate(struct gate gate)
{
	assert_ok(write(gate.ends[1], "", 1));
}

void pass_gate(struct gate gate)
{
	char token;
	assert_int_equal(poll(&(struct pollfd){ .fd = gate.ends[0], .events = POLLIN }, 1, wait_limit_ms()), 1);
	assert_ok(read(gate.ends[0], &token, 1));
}
