/* Probes the system calls that shunt needs and that a sandbox may refuse. Each is tried by itself, so that the doctor's
 * checks can confirm the cause of a failure. */
#pragma once

#include "cli/doctor/finding.h"

enum call {
	CALL_MEMBARRIER,
	CALL_GETRANDOM,
	CALL_EVENTFD,
	CALL_EPOLL,
	CALL_THREAD,
	CALL_MEMFD,
	CALL_UNIX_SOCKET,
	CALL_SOCK_DIAG,
	CALL_VM_READ,
	CALL_VM_WRITE,
	CALL_COUNT,
};
enum {
	CALLS_OF_EVERY_PATH = 1 << CALL_GETRANDOM | 1 << CALL_EVENTFD | 1 << CALL_EPOLL | 1 << CALL_THREAD,
	CALLS_OF_SHM = CALLS_OF_EVERY_PATH | 1 << CALL_MEMFD | 1 << CALL_UNIX_SOCKET,
	CALLS_OF_PRELOAD = CALLS_OF_SHM | 1 << CALL_SOCK_DIAG,
	CALLS_OF_KERNEL_COPY = 1 << CALL_VM_READ | 1 << CALL_VM_WRITE,
};

struct calls {
	bool is_filtered; /* a seccomp filter is in force */
	unsigned killing; /* a bit for each call that was killed by SIGSYS */
	int errors[CALL_COUNT];
};

/* Tries each call in a child process of its own, and records the results. */
void calls_try(struct calls *calls, int timeout_s);
const char *call_name(enum call call);
bool call_is_filtered(const struct calls *calls, enum call call);
/* If a call in the mask `needed` does not work, sets that as the finding's cause and returns true. */
bool calls_explain(const struct calls *calls, unsigned needed, struct finding *finding);
/* As calls_explain, after a connection attempt failed. It also blames membarrier and memfd_create if they kill the
 * process: every path makes those calls, even where it can do without them. */
bool calls_explain_failure(const struct calls *calls, unsigned needed, struct finding *finding);
