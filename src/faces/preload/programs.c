/* The calls that start another program with this one's descriptors. */
#include "faces/preload/face.h"

static void before_exec(const char *program, char *const environment[])
{
	shunt_plain_check_environment(program, environment);
	shunt_plain_before_exec();
	shunt_plain_halt();
}

static int after_failed_exec(int result)
{
	shunt_plain_resume();
	return result;
}

INTERPOSE int execve(const char *path, char *const arguments[], char *const environment[])
{
	before_exec(path, environment);
	return after_failed_exec(NEXT(execve)(path, arguments, environment));
}

INTERPOSE int execvpe(const char *name, char *const arguments[], char *const environment[])
{
	before_exec(name, environment);
	return after_failed_exec(NEXT(execvpe)(name, arguments, environment));
}

INTERPOSE int fexecve(int fd, char *const arguments[], char *const environment[])
{
	before_exec("", environment);
	return after_failed_exec(NEXT(fexecve)(fd, arguments, environment));
}

INTERPOSE int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags)
{
	before_exec(path, environment);
	return after_failed_exec(NEXT(execveat)(folder, path, arguments, environment, flags));
}

INTERPOSE int execv(const char *path, char *const arguments[])
{
	return execve(path, arguments, environ);
}

INTERPOSE int execvp(const char *name, char *const arguments[])
{
	return execvpe(name, arguments, environ);
}

typedef int exec_function(const char *path, char *const arguments[], char *const environment[]);

static int exec_list(exec_function *exec, const char *path, const char *first, va_list *rest, bool has_environment)
{
	size_t count = 0;
	va_list counting;
	va_copy(counting, *rest);
	for (const char *argument = first; argument; argument = va_arg(counting, const char *))
		count++;
	va_end(counting);
	char *arguments[count + 1]; /* on the stack, since a vfork child must not allocate */
	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(*rest, char *);
	return exec(path, arguments, has_environment ? va_arg(*rest, char *const *) : environ);
}

#define EXEC_WITH_LIST(name, exec, has_environment)                                                                    \
	INTERPOSE int name(const char *path, const char *first, ...)                                                   \
	{                                                                                                              \
		va_list rest;                                                                                          \
		va_start(rest, first);                                                                                 \
		int result = exec_list(exec, path, first, &rest, has_environment);                                     \
		va_end(rest);                                                                                          \
		return result;                                                                                         \
	}

EXEC_WITH_LIST(execl, execve, false)
EXEC_WITH_LIST(execle, execve, true)
EXEC_WITH_LIST(execlp, execvpe, false)

/* `child` receives a process id or a pidfd. The child's file actions run while it still has our descriptors. */
static int spawn(enum libc_call call, int *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])
{
	__typeof__(posix_spawn) *next = next_function(call);
	shunt_plain_check_environment(program, environment);
	shunt_plain_spawning();
	int error = next(child, program, actions, attributes, arguments, environment);
	if (route_make_room(error))
		error = next(child, program, actions, attributes, arguments, environment);
	shunt_plain_spawned();
	if (error == 0 && child && (call == LIBC_pidfd_spawn || call == LIBC_pidfd_spawnp))
		note_opened(*child);
	return error < 0 ? errno : error; /* negative only if libc lacks the function */
}

#define SPAWN(name, call)                                                                                              \
	INTERPOSE int name(int *child, const char *program, const posix_spawn_file_actions_t *actions,                 \
	                   const posix_spawnattr_t *attributes, char *const arguments[restrict],                       \
	                   char *const environment[restrict])                                                          \
	{                                                                                                              \
		return spawn(call, child, program, actions, attributes, arguments, environment);                       \
	}

SPAWN(posix_spawn, LIBC_posix_spawn)
SPAWN(posix_spawnp, LIBC_posix_spawnp)

#if __GLIBC_PREREQ(2, 39)
SPAWN(pidfd_spawn, LIBC_pidfd_spawn)
SPAWN(pidfd_spawnp, LIBC_pidfd_spawnp)
#else
/* libc may lack these two, and then a program that probes for them must not find ours. A hidden version is found by a
 * program that was linked with a libc that has it, but not by an unversioned weak reference or by dlsym. */
SPAWN(versioned_pidfd_spawn, LIBC_pidfd_spawn)
SPAWN(versioned_pidfd_spawnp, LIBC_pidfd_spawnp)
__asm__(".symver versioned_pidfd_spawn, pidfd_spawn@GLIBC_2.39\n"
        ".symver versioned_pidfd_spawnp, pidfd_spawnp@GLIBC_2.39\n");
#endif

INTERPOSE int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int old, int fd)
{
	shunt_plain_disable(old, DISABLED_INHERITED);
	return NEXT(posix_spawn_file_actions_adddup2)(actions, old, fd);
}

INTERPOSE int system(const char *command)
{
	shunt_plain_check_environment(command, environ);
	shunt_plain_spawning();
	int status = NEXT(system)(command);
	shunt_plain_spawned();
	return status;
}

INTERPOSE FILE *popen(const char *command, const char *mode)
{
	shunt_plain_check_environment(command, environ);
	shunt_plain_spawning();
	FILE *stream = WITH_ROOM(NEXT(popen)(command, mode), NULL);
	shunt_plain_spawned();
	return note_opened_stream(stream);
}
