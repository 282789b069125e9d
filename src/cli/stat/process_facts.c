#include "cli/stat/process_facts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READING_MS = 2000 };

static bool has_exited(const char *folder)
{
	struct proc_path path;
	char letter;
	snprintf(path.text, sizeof path.text, "%.40s/cwd", folder);
	return readlink(path.text, &letter, 1) < 0 && errno == ENOENT;
}

struct proc_path process_path(pid_t pid, const char *name)
{
	struct proc_path path;
	char folder[sizeof "/proc/-2147483648"];
	snprintf(folder, sizeof folder, "/proc/%d", pid);
	snprintf(path.text, sizeof path.text, "%s/task", folder);
	DIR *threads = has_exited(folder) ? opendir(path.text) : NULL;
	for (const struct dirent *entry; threads && (entry = readdir(threads));)
		if (entry->d_name[0] != '.' && has_exited(folder))
			snprintf(folder, sizeof folder, "/proc/%.10s", entry->d_name);
	if (threads)
		closedir(threads);
	snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
	return path;
}

/* What follows `words` in the first record that has them, for the caller to free; or NULL. */
static char *find_record(pid_t pid, const char *name, int delimiter, const char *words, bool is_prefix)
{
	FILE *file = fopen(process_path(pid, name).text, "re");
	char *record = NULL, *rest = NULL;
	size_t room = 0;
	while (file && !rest && getdelim(&record, &room, delimiter, file) > 0) {
		const char *found = strstr(record, words);
		if (found && (found == record || !is_prefix))
			rest = strdup(found + strlen(words));
	}
	free(record);
	if (file)
		fclose(file);
	return rest;
}

static long status_number(pid_t pid, const char *label)
{
	char *text = find_record(pid, "status", '\n', label, true);
	const long number = text ? strtol(text, NULL, 10) : 0;
	free(text);
	return number;
}

static bool has_record(pid_t pid, const char *name, const char *words, bool is_prefix)
{
	char *rest = find_record(pid, name, '\n', words, is_prefix);
	const bool is_found = rest;
	free(rest);
	return is_found;
}

void process_read_name(pid_t pid, char name[PROCESS_NAME_MAX])
{
	FILE *file = fopen(process_path(pid, "comm").text, "re");
	/* The name may hold newlines of its own, before the kernel's. */
	const size_t size = file ? fread(name, 1, PROCESS_NAME_MAX, file) : 0;
	name[size ? size - 1 : 0] = '\0';
	if (file)
		fclose(file);
}

int process_check_access(pid_t pid)
{
	struct stat status;
	return stat(process_path(pid, "ns/net").text, &status) == 0 ? 0 : errno;
}

bool process_has_preload(pid_t pid)
{
	return has_record(pid, "maps", "/libshunt-preload.so", false);
}

/* In a child, since the program's file system may never answer. */
enum linkage process_linkage(pid_t pid)
{
	uint8_t linkage = LINKAGE_UNKNOWN;
	int line[2];
	if (pipe2(line, O_CLOEXEC) != 0)
		return LINKAGE_UNKNOWN;
	const pid_t child = fork();
	if (child == 0) {
		close(STDOUT_FILENO); /* whose reader would wait for this process too */
		close(STDERR_FILENO);
		linkage = (uint8_t)elf_linkage(open(process_path(pid, "exe").text, O_RDONLY | O_CLOEXEC));
		_exit(write(line[1], &linkage, 1) != 1);
	}
	close(line[1]);
	const bool has_answered = poll(&(struct pollfd){ line[0], POLLIN, 0 }, 1, READING_MS) == 1;
	if (has_answered && read(line[0], &linkage, 1) != 1)
		linkage = LINKAGE_UNKNOWN;
	close(line[0]);
	if (child > 0 && (has_answered || kill(child, SIGKILL) == 0))
		waitpid(child, NULL, has_answered ? 0 : WNOHANG);
	return linkage;
}

bool process_has_filter(pid_t pid)
{
	return status_number(pid, "Seccomp:") != 0;
}

bool process_is_stopped(pid_t pid)
{
	return has_record(pid, "status", "State:\tT", true) || has_record(pid, "status", "State:\tt", true);
}

pid_t process_parent(pid_t pid)
{
	return (pid_t)status_number(pid, "PPid:");
}

uint64_t process_network(pid_t pid)
{
	struct stat status;
	return stat(process_path(pid, "ns/net").text, &status) == 0 ? status.st_ino : 0;
}

/* From /proc, which unlike prlimit asks for no privilege. */
struct off_switch process_switch(pid_t pid)
{
	char *text = find_record(pid, "limits", '\n', "Max file locks", true);
	const uint64_t limit = text ? strtoull(text, NULL, 10) : 0;
	free(text);
	return switch_decode(limit);
}

char *process_variable(pid_t pid, const char *name)
{
	char words[64];
	snprintf(words, sizeof words, "%s=", name);
	return find_record(pid, "environ", '\0', words, true);
}
