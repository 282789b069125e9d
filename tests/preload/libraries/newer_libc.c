/* What glibc 2.39 added for starting a program, under the version that it has there. A pipe stands for the pidfd, which
 * not every kernel has: the child's process id can be read from it. No preload sees any of this. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/raw.h"

int pidfd_spawn(int *pidfd, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])
{
	int ends[2];
	if (actions || attributes)
		return EINVAL;
	if (raw_call(SYS_faccessat, AT_FDCWD, (long)path, X_OK) < 0 || raw_call(SYS_pipe2, (long)ends, O_CLOEXEC) < 0)
		return errno;
	pid_t child = (pid_t)raw_call(SYS_clone, SIGCHLD);
	if (child == 0) {
		raw_call(SYS_execve, (long)path, (long)arguments, (long)environment);
		raw_call(SYS_exit_group, 127);
	}
	raw_call(SYS_write, ends[1], (long)&child, sizeof child);
	raw_call(SYS_close, ends[1]);
	*pidfd = ends[0];
	return 0;
}

int pidfd_spawnp(int *pidfd, const char *path, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])
	__attribute__((alias("pidfd_spawn")));
