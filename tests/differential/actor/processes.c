/* Every way to start, replace or end a process. */
#include "actor/actor.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#define PROGRAM "/proc/self/exe"

static char **environment_for(const struct order *order)
{
	static char *empty[] = { NULL };
	return form_of(order->verb, order->form)->traits & DROPS_PRELOAD ? empty : environ;
}

static void exec_actor(int process, char **environment)
{
	char number[] = { (char)('0' + process), 0 };
	execve(PROGRAM, (char *[]){ "differential", ACTOR_FLAG, number, NULL }, environment);
}

void actor_exec(int process)
{
	exec_actor(process, environ);
}

static long by_fork(const struct order *order, struct outcome *outcome)
{
	int process = order->argument; /* the mailbox is the parent's again once it returns */
	bool shares_epoll = form_of(DO_FORK, order->form)->traits & SHARES_EPOLL;
	pid_t child = fork();
	if (child)
		return child < 0 ? -1 : 0;
	if (!shares_epoll) {
		close(self.epoll);
		actor_open_epoll();
	}
	actor_serve(process);
}

static long by_vfork(const struct order *order, struct outcome *outcome)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it is under test */
	if (child == 0) {
		actor_exec(order->argument); /* NOLINT(clang-analyzer-unix.Vfork): it only calls execve */
		_exit(2);
	}
	return child < 0 ? -1 : 0;
}

static long by_spawn(const struct order *order, struct outcome *outcome)
{
	char number[] = { (char)('0' + order->argument), 0 };
	errno = posix_spawn(NULL, PROGRAM, NULL, NULL, (char *[]){ "differential", ACTOR_FLAG, number, NULL },
	                    environment_for(order));
	return errno ? -1 : 0;
}

const struct form fork_forms[] = {
	{ "fork", by_fork, 0 },
	{ "fork, sharing the epoll set", by_fork, SHARES_EPOLL | IS_UNUSUAL },
	{ "vfork and exec", by_vfork, RUNS_ANEW },
	{ "posix_spawn", by_spawn, RUNS_ANEW },
	{ "posix_spawn without the preload", by_spawn, RUNS_ANEW | DROPS_PRELOAD },
	{ 0 },
};

static long by_exec(const struct order *order, struct outcome *outcome)
{
	exec_actor(self.process, environment_for(order));
	give_up("exec");
}

const struct form exec_forms[] = { { "exec", by_exec, 0 },
	                           { "exec without the preload", by_exec, DROPS_PRELOAD },
	                           { 0 } };

static long by_exit(const struct order *order, struct outcome *outcome)
{
	exit(0);
}

static long by_bare_exit(const struct order *order, struct outcome *outcome)
{
	_exit(0);
}

const struct form exit_forms[] = { { "exit", by_exit, 0 }, { "_exit", by_bare_exit, 0 }, { 0 } };

static long finish(const struct order *order, struct outcome *outcome)
{
	for (int slot = 0; slot < SLOTS; slot++)
		if (order->argument & 1 << slot)
			kernel_abort_at_close(self.fds[slot]);
	return 0;
}

const struct form finish_forms[] = { { "finish", finish, 0 }, { 0 } };
