#include "cli/stat/inspection.h"

#include "cli/stat/stats_reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A process has one stats page. The limit keeps a process with a thousand files of that name from stalling the
 * command. */
enum { STATS_PAGES_MAX = 4 };

static FILE *open_file_of(pid_t pid, const char *name)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	return fopen(path, "re");
}

static void read_name(pid_t pid, char name[PROCESS_NAME_MAX])
{
	FILE *file = open_file_of(pid, "comm");
	if (!file)
		return;
	/* The name may hold newlines of its own, before the kernel's. */
	const size_t size = fread(name, 1, PROCESS_NAME_MAX, file);
	name[size ? size - 1 : 0] = '\0';
	fclose(file);
}

static bool has_preload(pid_t pid)
{
	FILE *maps = open_file_of(pid, "maps");
	if (!maps)
		return false;
	char *line = NULL;
	size_t room = 0;
	bool found = false;
	while (!found && getline(&line, &room, maps) > 0)
		found = strstr(line, "/libshunt-preload.so") != NULL;
	free(line);
	fclose(maps);
	return found;
}

static int read_descriptors(DIR *folder, struct inspection *out)
{
	static const char socket_prefix[] = "socket:[", stats_page[] = "/memfd:" STATS_MEMFD_NAME " (deleted)";
	int result = 0, pages_tried = 0;
	for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
		char target[sizeof stats_page + 1] = "";
		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 && errno == EACCES)
			break;
		if (strncmp(target, socket_prefix, sizeof socket_prefix - 1) == 0) {
			const uint64_t inode = strtoull(target + sizeof socket_prefix - 1, NULL, 10);
			result = array_append(&out->sockets, &inode, sizeof inode);
		} else if (strcmp(target, stats_page) == 0 && out->entries.count == 0 &&
		           pages_tried++ < STATS_PAGES_MAX) {
			result = read_stats_page(dirfd(folder), entry->d_name, &out->entries, out->warning);
		}
	}
	return result;
}

int inspect_process(pid_t pid, struct inspection *out)
{
	char path[64];
	*out = (struct inspection){ .name = "" };
	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return errno == EMFILE || errno == ENFILE || errno == ENOMEM
		               ? fail("cannot read %s: %s", path, strerror(errno))
		               : 0;
	const int result = read_descriptors(folder, out);
	closedir(folder);
	/* Drop the sockets if there is no preload, or if the stats page is unreadable: any of them might be in that
	 * page, on any path. */
	if (out->sockets.count && ((out->warning[0] && !out->entries.count) || !has_preload(pid)))
		array_free(&out->sockets);
	if (out->entries.count || out->sockets.count || out->warning[0])
		read_name(pid, out->name);
	return result;
}

void inspection_free(struct inspection *inspection)
{
	array_free(&inspection->entries);
	array_free(&inspection->sockets);
}
