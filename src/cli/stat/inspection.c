#include "cli/stat/inspection.h"

#include "cli/stat/process_facts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A process has one stats page. The limit keeps a process with a thousand files of that name from stalling the
 * command. */
enum { STATS_PAGES_MAX = 4 };

static int read_descriptors(DIR *folder, int pages_to_try, struct inspection *out)
{
	static const char socket_prefix[] = "socket:[", stats_page[] = "/memfd:" STATS_MEMFD_NAME " (deleted)";
	int result = 0;
	for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
		char target[sizeof stats_page + 1] = "";
		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 && errno == EACCES)
			break;
		if (strncmp(target, socket_prefix, sizeof socket_prefix - 1) == 0) {
			const struct held_socket held = { strtoull(target + sizeof socket_prefix - 1, NULL, 10),
				                          (int)strtol(entry->d_name, NULL, 10) };
			result = array_append(&out->sockets, &held, sizeof held);
		} else if (strcmp(target, stats_page) == 0 && !out->page.is_read && pages_to_try-- > 0) {
			result = read_stats_page(dirfd(folder), entry->d_name, &out->page);
		}
	}
	return result;
}

static int inspect(pid_t pid, int pages_to_try, struct inspection *out)
{
	const struct proc_path path = process_path(pid, "fd");
	*out = (struct inspection){ .pid = pid };
	DIR *folder = opendir(path.text);
	if (!folder)
		return errno == EMFILE || errno == ENFILE || errno == ENOMEM
		               ? fail("cannot read %s: %s", path.text, strerror(errno))
		               : 0;
	const int result = read_descriptors(folder, pages_to_try, out);
	closedir(folder);
	return result;
}

int inspect_sockets(pid_t pid, struct inspection *out)
{
	return inspect(pid, 0, out);
}

int inspect_process(pid_t pid, struct inspection *out)
{
	const int result = inspect(pid, STATS_PAGES_MAX, out);
	out->has_preload = out->sockets.count && process_has_preload(pid);
	if (out->page.is_read || out->sockets.count || out->page.warning[0])
		process_read_name(pid, out->name);
	return result;
}

void inspection_free(struct inspection *inspection)
{
	array_free(&inspection->page.rows);
	array_free(&inspection->sockets);
}
