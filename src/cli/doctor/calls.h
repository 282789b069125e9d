/* The system calls that shunt needs and a sandbox may refuse, each tried alone to confirm the cause of a failure. */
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
	bool is_filtered; /* by seccomp */
	unsigned killing; /* a bit for each call */
	int errors[CALL_COUNT];
};

void calls_try(struct calls *calls, int timeout_s);
const char *call_name(enum call call);
bool call_is_filtered(const struct calls *calls, enum call call);
/* If one of the `needed` calls does not work, gives the finding that as its cause, and returns true. */
bool calls_explain(const struct calls *calls, unsigned needed, struct finding *finding);
/* The same for a try that failed. Any path also makes some calls that it can do without, unless they kill. */
bool calls_explain_failure(const struct calls *calls, unsigned needed, struct finding *finding);
