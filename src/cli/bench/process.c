#include "cli/bench/process.h"

#include "cli/bench/clock.h"
#include "cli/problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The longest sleep. It bounds the delay in noticing a signal that arrives between the check of the flag and the
 * sleep. */
enum { STOP_CHECK_MS = 500 };

volatile sig_atomic_t stop_signal;

static void on_stop_signal(int number)
{
	stop_signal = number;
}

void process_catch_stop_signals(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
		/* No SA_RESTART: a blocked call must return. A signal that nohup or a shell ignores stays ignored. */
		struct sigaction before, action = { .sa_handler = on_stop_signal };
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
	/* If SIGCHLD were inherited as ignored, waitpid could not get a child's status. */
	signal(SIGCHLD, SIG_DFL);
}

void process_reraise_stop_signal(void)
{
	if (!stop_signal)
		return;
	fflush(stdout);
	signal(stop_signal, SIG_DFL);
	raise(stop_signal);
}

void process_lift_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

pid_t process_fork(void)
{
	pid_t parent = getpid();
	fflush(stdout);
	pid_t child = fork();
	if (child < 0)
		return fail("cannot start a process: %s", strerror(errno));
	if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
		_exit(EXIT_FAILURE);
	return child;
}

int process_wait(pid_t child)
{
	int status;
	while (waitpid(child, &status, 0) < 0) {
		if (errno != EINTR)
			return fail("cannot wait for the serving process: %s", strerror(errno));
		if (stop_signal)
			kill(child, SIGKILL);
	}
	if (WIFSIGNALED(status))
		return fail("the serving process died: %s", strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status) == 0 ? 0 : fail("the serving process failed");
}

void process_kill(pid_t child)
{
	kill(child, SIGKILL);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
}

int process_await(poll_call *poller, int fd, short events, uint64_t deadline_ns)
{
	for (uint64_t now; !stop_signal && (now = now_ns()) < deadline_ns;) {
		uint64_t left_ms = (deadline_ns - now) / NS_PER_MS + 1;
		struct pollfd wanted = { .fd = fd, .events = events };
		int ready = poller(&wanted, 1, left_ms < STOP_CHECK_MS ? (int)left_ms : STOP_CHECK_MS);
		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return -1;
	}
	errno = stop_signal ? EINTR : ETIMEDOUT;
	return -1;
}
