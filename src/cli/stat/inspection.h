/* Reads one process's name, stats page and sockets from /proc. The kernel allows that on the same terms as for a
 * debugger. */
#pragma once

#include "cli/stat/stats_reader.h"

struct held_socket {
	uint64_t inode;
	int fd;
};

struct inspection {
	pid_t pid;
	char name[PROCESS_NAME_MAX]; /* as in /proc/PID/comm */
	struct stats_copy page;
	struct array sockets; /* a struct held_socket for each, of any family */
	bool has_preload;     /* looked for only if it has sockets */
};

/* The result is empty if the process has exited or may not be inspected. Call inspection_free whatever this returns. */
int inspect_process(pid_t pid, struct inspection *out);
/* Fills in only `sockets`. */
int inspect_sockets(pid_t pid, struct inspection *out);
void inspection_free(struct inspection *inspection);
