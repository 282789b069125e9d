/* start_child PORT TIMEOUT CONNECTIONS fork|spawn: prints how long `true` takes, from its start to its end, when it
 * inherits that many busy connections to echo_server. */
#include "busy_spell.h"

#include <spawn.h>
#include <sys/wait.h>

static char *const command[] = { "true", NULL };

static pid_t fork_and_exec(void)
{
	pid_t child = (pid_t)checked(fork(), "fork");
	if (child == 0) {
		execvp(command[0], command);
		_exit(127);
	}
	return child;
}

static pid_t spawn(void)
{
	pid_t child;
	require(posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0, "cannot spawn true");
	return child;
}

static double time_child(pid_t (*start_child)(void))
{
	double start = now();
	int status;
	checked(waitpid(start_child(), &status, 0), "waitpid");
	require(status == 0, "the child failed");
	return now() - start;
}

int main(int argc, char **argv)
{
	bool forks = argc == 5 && strcmp(argv[4], "fork") == 0;
	require(forks || (argc == 5 && strcmp(argv[4], "spawn") == 0),
	        "usage: start_child PORT TIMEOUT CONNECTIONS fork|spawn");
	pid_t (*start_child)(void) = forks ? fork_and_exec : spawn;
	time_child(start_child); /* brings the child's files into memory */

	struct pool pool = connect_pool(argv[1], (int)number_from(argv[3], 1, MOST_CONNECTIONS));
	busy_spell(&pool, REQUEST_SIZE, timeout_from(argv[2]));
	/* Only one child is timed, since a connection that has been inherited may never move again. */
	double seconds = time_child(start_child);
	exchange_on_all(&pool, REQUEST_SIZE); /* the connections must have survived */
	printf("seconds=%.9f\n", seconds);
	return 0;
}
