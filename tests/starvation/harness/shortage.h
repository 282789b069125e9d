/* What one process lacks, and for how long. The product has no part in this: the kernel and the allocator refuse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum lack {
	NOTHING,
	/* Allocations and system calls are numbered together, across threads. The degree is the first to fail. */
	ONE_REQUEST,
	LATER_REQUESTS,
	/* The kernel's own limits. The degree is how much is left: descriptors, or steps of MEMORY_STEP. */
	DESCRIPTORS,
	ADDRESS_SPACE,
	LOCKED_MEMORY, /* of a process that locks all that it maps */
	FILE_SIZE,
	THREADS,
	/* A sandbox never relents. The degree chooses the errno. */
	CROSS_PROCESS_COPIES,
	MEMBARRIER,
	MEMFD,
	NETLINK,
	PROC,
	LACKS
};

enum { MEMORY_STEP = 64 * 1024 };

struct shortage {
	enum lack lack;
	int degree;
};

/* In memory that the campaign shares, so that it can say what was refused to a process that then crashed. */
struct refusals {
	_Atomic int requests, count;
	const char *first;
	const void *first_caller;
};

const char *lack_name(enum lack lack);
bool is_sandbox(enum lack lack);
/* Whether this host can impose it. */
bool can_lack(enum lack lack);

/* For both ends, since a change of user must leave them the same one. */
void shortage_take_user(enum lack lack);
/* While the process has one thread. */
void shortage_prepare(struct shortage shortage, struct refusals *refusals);
void shortage_begin(void);
/* Happens by itself after a while, since waiting a shortage out is a right answer to it. */
void shortage_end(void);

/* Counts one request, and says whether it fails. */
bool shortage_refuses(const char *request, const void *caller);
/* The errno with which a sandbox refuses this system call, or 0. */
int shortage_forbids(long number, uint64_t first_argument);
