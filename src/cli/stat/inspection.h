/* What /proc shows of one process. The kernel decides who may look, as it does for a debugger. */
#pragma once

#include "cli/stat/snapshot.h"

struct inspection {
	char name[PROCESS_NAME_MAX]; /* as the kernel has it */
	struct array entries;        /* rows, from its counter pages */
	struct array sockets;        /* inodes, if it runs under the preload */
	char warning[WARNING_MAX];
};

/* A process that has gone, or that we may not look into, gives an empty one. Free it whatever this returns. */
int inspect_process(pid_t pid, struct inspection *out);
void inspection_free(struct inspection *inspection);
