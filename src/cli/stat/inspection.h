/* Reads one process's name, stats page and sockets from /proc. The kernel allows that on the same terms as for a
 * debugger. */
#pragma once

#include "cli/stat/snapshot.h"

struct inspection {
	char name[PROCESS_NAME_MAX]; /* as in /proc/PID/comm */
	struct array entries;        /* a struct row for each slot of its stats page */
	struct array sockets;        /* the inodes of its sockets, if it runs under the preload */
	char warning[WARNING_MAX];
};

/* The result is empty if the process has exited or may not be inspected. Call inspection_free whatever this returns. */
int inspect_process(pid_t pid, struct inspection *out);
void inspection_free(struct inspection *inspection);
