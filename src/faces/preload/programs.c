/* The calls that start another program with this one's descriptors. */
#include "faces/preload/face.h"

static void before_exec(void)
{
	shunt_plain_bequeath();
	shunt_plain_halt();
}

static int after_failed_exec(int result)
{
	shunt_plain_resume();
	return result;
}

STANDS_IN int execve(const char *path, char *const arguments[], char *const environment[])
{
	before_exec();
	return after_failed_exec(NEXT(execve)(path, arguments, environment));
}

STANDS_IN int execvpe(const char *name, char *const arguments[], char *const environment[])
{
	before_exec();
	return after_failed_exec(NEXT(execvpe)(name, arguments, environment));
}

STANDS_IN int fexecve(int fd, char *const arguments[], char *const environment[])
{
	before_exec();
	return after_failed_exec(NEXT(fexecve)(fd, arguments, environment));
}

STANDS_IN int execveat(int folder, const char *path, char *const arguments[], char *const environment[], int flags)
{
	before_exec();
	return after_failed_exec(NEXT(execveat)(folder, path, arguments, environment, flags));
}

STANDS_IN int execv(const char *path, char *const arguments[])
{
	return execve(path, arguments, environ);
}

STANDS_IN int execvp(const char *name, char *const arguments[])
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
	STANDS_IN int name(const char *path, const char *first, ...)                                                   \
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

STANDS_IN int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const arguments[restrict],
                          char *const environment[restrict])
{
	shunt_plain_bequeath();
	return NEXT(posix_spawn)(pid, path, actions, attributes, arguments, environment);
}

STANDS_IN int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])
{
	shunt_plain_bequeath();
	return NEXT(posix_spawnp)(pid, name, actions, attributes, arguments, environment);
}

STANDS_IN int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int old, int fd)
{
	shunt_plain_bar(old, BAR_INHERITED);
	return NEXT(posix_spawn_file_actions_adddup2)(actions, old, fd);
}

STANDS_IN int system(const char *command)
{
	shunt_plain_bequeath();
	return NEXT(system)(command);
}

STANDS_IN FILE *popen(const char *command, const char *mode)
{
	shunt_plain_bequeath();
	return NEXT(popen)(command, mode);
}
