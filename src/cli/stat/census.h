/* Every process that has sockets or a stats page and that the caller may look into, with the kernel's TCP sockets, and
 * who holds which. shunt stat, shunt off and shunt doctor --pid all start from one. */
#pragma once

#include "cli/stat/inspection.h"
#include "cli/stat/process_facts.h"
#include "cli/stat/tcp_sockets.h"

struct census_process {
	struct inspection inspection;
	char clean_name[PROCESS_NAME_MAX];
	const struct row *whole; /* its FACE_PROCESS entry, or NULL */
	/* These cost a file each, so causes.c reads them only where it needs them. */
	bool has_facts, has_linkage, has_filter;
	enum linkage linkage;
	struct off_switch off_switch;
};

/* A socket's holder. Of several, it is the one that has a stats slot for the socket, or else the first. */
struct socket_holder {
	uint64_t inode;
	struct census_process *process;
	const struct row *entry; /* or NULL */
	int fd;
};

struct census {
	struct array processes, holders;
	struct tcp_sockets tcp;
};

/* The sockets are those of the network namespaces that have a process under the preload, or with `is_wide` of all. Call
 * census_free whatever this returns. */
int census_take(bool is_wide, struct census *out);
const struct socket_holder *census_holder(const struct census *census, uint64_t inode);
void census_free(struct census *census);

/* Calls `visit` with the id of every process, until it fails. */
int for_each_process(int (*visit)(pid_t pid, void *context), void *context);

static inline struct census_process *census_process_at(const struct census *census, size_t index)
{
	return (struct census_process *)census->processes.items + index;
}
