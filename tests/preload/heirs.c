/* A socket that a subprocess has inherited stays on TCP while that process or a descendant holds it, and no longer. */
#include "preload/harness/suite.h"

#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { BY_SPAWN, BY_FORK, BY_VFORK, BY_SYSTEM };
enum { ROUNDS = 1000, CUE_FD = 8, SOCKET_FD = 9 };

static pid_t start_by_vfork(char *const arguments[])
{
	pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): the call under test
	if (child == 0) {
		execv("/bin/sh", arguments);
		_exit(EXIT_FAILURE);
	}
	return child;
}

static void start_shell(int how, const char *script)
{
	char *const arguments[] = { "sh", "-c", (char *)script, NULL };
	pid_t child = 0;
	if (how == BY_SYSTEM) {
		assert_int_equal(system(script), 0); // NOLINT(cert-env33-c): the call under test
		return;
	}
	if (how == BY_SPAWN)
		assert_int_equal(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ), 0);
	else if (how == BY_VFORK)
		child = start_by_vfork(arguments);
	else if ((child = fork_child()) == 0)
		_exit(execv("/bin/sh", arguments));
	expect_success(child);
}

/* The scripts name the server's end by SOCKET_FD, and wait for *cue to be closed by reading CUE_FD. */
static struct pair open_lendable_pair(int *cue)
{
	int ends[2];
	skip_under_thread_sanitizer("its vfork is a fork that runs no handler");
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	while (assert_ok(open("/dev/null", O_RDONLY | O_CLOEXEC)) <= SOCKET_FD)
		;
	assert_ok(pipe2(ends, O_CLOEXEC));
	assert_ok(dup2(ends[0], CUE_FD));
	*cue = ends[1];
	struct pair pair = open_cold_pair();
	assert_ok(fcntl(pair.client, F_SETFD, FD_CLOEXEC));
	assert_ok(dup2(pair.server, SOCKET_FD));
	assert_ok(close(pair.server));
	pair.server = SOCKET_FD;
	warm_up(pair);
	return pair;
}

/* Other tests' processes could be orphaned heirs, for all that /proc shows, and would keep the search in doubt. */
static void continue_in_own_pid_namespace(void)
{
	skip_under_thread_sanitizer("its own thread would be left outside");
	if (!enter_namespaces(CLONE_NEWPID | CLONE_NEWNS))
		skip_for_lack_of("namespaces");
	pid_t first = fork_child();
	if (first != 0) {
		expect_success(first);
		_exit(0); /* a search for leaks would need a child, and none can be made now */
	}
	assert_ok(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL));
	assert_ok(mount("proc", "/proc", "proc", 0, NULL));
}

static void it_moves_again_once_the_heir_has_exited(int how)
{
	int cue;
	continue_in_own_pid_namespace();
	struct pair pair = open_lendable_pair(&cue);
	for (int round = 0; round < 3; round++) {
		send_by_ring(pair.client, "unread");
		start_shell(how, "true");
		expect_text(pair.server, "unread");
		warm_up(pair);
	}
}

static void it_moves_again_once_a_living_heir_has_closed_it(int how)
{
	int cue;
	continue_in_own_pid_namespace();
	struct pair pair = open_lendable_pair(&cue);
	start_shell(how, "exec 9>&-; (read cue <&8) &");
	warm_up(pair);
	send_by_ring(pair.client, "x");
}

static void expect_tcp_until_the_heir_has_written(struct pair pair, int cue)
{
	uint64_t before = tcp_bytes_received(pair.client);
	for (int round = 0; round < ROUNDS; round++)
		expect_working(pair);
	assert_int_equal(tcp_bytes_received(pair.client) - before, ROUNDS * strlen("answer"));
	send_text(pair.server, "parent, ");
	assert_ok(close(cue));
	expect_text(pair.client, "parent, heir");
}

static void it_stays_while_an_orphaned_descendant_holds_it(int how)
{
	int cue;
	struct pair pair = open_lendable_pair(&cue);
	start_shell(how, "(exec 7>&9 9>&-; read cue <&8; printf heir >&7) &");
	expect_tcp_until_the_heir_has_written(pair, cue);
	assert_ok(wait(NULL));
	expect_working(pair);
}

/* /proc gives a process's start in hundredths of a second. */
static void let_clock_tick(void)
{
	assert_ok(usleep(30000));
}

/* The heir's parent is older than the loan, lives on without the socket, and is no ancestor of the last holder. */
static void it_stays_while_the_heir_of_a_forked_worker_holds_it(void)
{
	int cue, done[2];
	char byte;
	struct pair pair = open_lendable_pair(&cue);
	assert_ok(pipe2(done, O_CLOEXEC));
	pid_t worker = fork_child();
	if (worker == 0) {
		assert_ok(close(cue));
		assert_ok(close(pair.client));
		let_clock_tick();
		pid_t heir = fork_child();
		if (heir == 0)
			_exit(execl("/bin/sh", "sh", "-c", "read cue <&8; printf heir >&9", NULL));
		assert_ok(close(pair.server));
		assert_ok(close(done[1]));
		expect_success(heir);
		exit_child();
	}
	assert_ok(close(done[1]));
	assert_int_equal(read(done[0], &byte, 1), 0);
	expect_tcp_until_the_heir_has_written(pair, cue);
	expect_success(worker);
}

#define CASES_BY_EVERY_START(function)                                                                                 \
	CASE_WITH(function, BY_SPAWN), CASE_WITH(function, BY_FORK), CASE_WITH(function, BY_VFORK),                    \
		CASE_WITH(function, BY_SYSTEM)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_BY_EVERY_START(it_moves_again_once_the_heir_has_exited),
		CASES_BY_EVERY_START(it_moves_again_once_a_living_heir_has_closed_it),
		CASES_BY_EVERY_START(it_stays_while_an_orphaned_descendant_holds_it),
		CASE(it_stays_while_the_heir_of_a_forked_worker_holds_it),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
