#include "cli/run/obstacle.h"

#include "cli/run/elf_file.h"
#include "cli/run/privilege.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
/* The kernel's limits. */
enum { SCRIPT_LINE_MAX = 256, SCRIPT_DEPTH_MAX = 5 };

static const struct {
	const char *what;
	bool refuses_libraries;
} by_linkage[] = {
	[LINKAGE_GO] = { "is a Go program, which makes its own system calls", false },
	[LINKAGE_STATIC] = { "is statically linked", false },
	[LINKAGE_MUSL] = { "is linked with musl, not glibc", true },
	[LINKAGE_OTHER_LOADER] = { "is a loader other than glibc's", true },
	[LINKAGE_OTHER_WORD_SIZE] = { "is a 32-bit program", true },
	[LINKAGE_OTHER_ARCHITECTURE] = { "is built for another architecture", true },
};

static const char *const by_privilege[] = {
	[PRIVILEGE_USER] = "is set-uid",
	[PRIVILEGE_GROUP] = "is set-gid",
	[PRIVILEGE_CAPABILITIES] = "has file capabilities",
};

static bool can_execute(const char *path, struct stat *status)
{
	return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

static bool find_program(const char *name, char path[PATH_MAX], struct stat *status)
{
	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && can_execute(path, status);
	const char *folders = getenv("PATH");
	if (!folders)
		folders = DEFAULT_SEARCH_PATH;
	do {
		int length = (int)strcspn(folders, ":");
		if (snprintf(path, PATH_MAX, "%.*s%s%s", length, folders, length ? "/" : "", name) < PATH_MAX &&
		    can_execute(path, status))
			return true;
		folders += length;
	} while (*folders++);
	return false;
}

static bool read_interpreter(int fd, char interpreter[PATH_MAX])
{
	char line[SCRIPT_LINE_MAX + 1] = "";
	if (pread(fd, line, SCRIPT_LINE_MAX, 0) < 2 || line[0] != '#' || line[1] != '!')
		return false;
	const char *name = line + 2 + strspn(line + 2, " \t");
	snprintf(interpreter, PATH_MAX, "%.*s", (int)strcspn(name, " \t\n"), name);
	return true;
}

/* Whether the file is bin/shunt itself. That may be static, but is no obstacle: it passes the libraries on to the
 * program that it starts. */
static bool is_launcher(const struct stat *status)
{
	struct stat own;
	return stat("/proc/self/exe", &own) == 0 && own.st_dev == status->st_dev && own.st_ino == status->st_ino;
}

static bool judge(const char *path, const struct stat *status, enum linkage linkage, struct obstacle *out)
{
	if (linkage == LINKAGE_STATIC && is_launcher(status))
		linkage = LINKAGE_GLIBC;
	enum privilege privilege = privilege_gained(path, status);
	out->what = privilege != PRIVILEGE_NONE ? by_privilege[privilege] : by_linkage[linkage].what;
	out->refuses_libraries = privilege != PRIVILEGE_NONE || by_linkage[linkage].refuses_libraries;
	out->allows_verbs = privilege == PRIVILEGE_NONE && linkage == LINKAGE_GO;
	return out->what != NULL;
}

bool obstacle_find(const char *name, struct obstacle *out)
{
	char program[PATH_MAX];
	struct stat status;
	out->interpreter[0] = '\0';
	if (!find_program(name, program, &status))
		return false;
	const char *path = program;
	for (int depth = 0; depth <= SCRIPT_DEPTH_MAX; depth++) {
		/* O_NONBLOCK and O_NOCTTY make the open harmless if the file has just been swapped for a pipe or a
		 * terminal. */
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (fd < 0) /* a program may be executable and yet not readable */
			return judge(path, &status, LINKAGE_UNKNOWN, out);
		bool is_script = read_interpreter(fd, out->interpreter);
		enum linkage linkage = is_script ? LINKAGE_UNKNOWN : elf_linkage(fd);
		close(fd);
		if (!is_script)
			return judge(path, &status, linkage, out);
		path = out->interpreter;
		if (!can_execute(path, &status))
			return false;
	}
	return false;
}
