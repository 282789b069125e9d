/* Imposes a shortage of one resource on a process. The kernel and the test's allocator do the refusing; shunt itself
 * has no hooks for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum shortage_kind {
	NOTHING,
	/* A request is an allocation or a system call. Requests are numbered together, across threads, and the degree
	 * is the number of the first to fail. */
	ONE_REQUEST,
	LATER_REQUESTS,
	/* The kernel's own limits. The degree is how much is left: descriptors, or steps of MEMORY_STEP. */
	DESCRIPTORS,
	ADDRESS_SPACE,
	LOCKED_MEMORY, /* with mlockall, so that every mapping counts */
	FILE_SIZE,
	THREADS,
	/* Sandboxes, which last for both rounds. The degree chooses the errno. */
	CROSS_PROCESS_COPIES,
	MEMBARRIER,
	MEMFD,
	NETLINK,
	PROC,
	SHORTAGE_KINDS
};

enum { MEMORY_STEP = 64 * 1024 };

struct shortage {
	enum shortage_kind kind;
	int degree;
};

/* Kept in shared memory, so that campaign.c can report what was refused to a process that then crashed. */
struct refusals {
	_Atomic int requests, count;
	const char *first;
	const void *first_caller;
};

const char *shortage_name(enum shortage_kind kind);
bool is_sandbox(enum shortage_kind kind);
/* Whether this host can impose that kind of shortage. */
bool can_impose(enum shortage_kind kind);

/* Leaves root if root is exempt from the limit. Both ends call it, so that they still have the same user. */
void shortage_take_user(enum shortage_kind kind);
/* Call this while the process has only one thread. */
void shortage_prepare(struct shortage shortage, struct refusals *refusals);
void shortage_begin(void);
/* Ends the shortage. A timer also calls it soon after the shortage takes effect, since waiting is a valid response to
 * one. */
void shortage_end(void);

/* Counts one request, and says whether it fails. */
bool shortage_refuses(const char *request, const void *caller);
/* The errno with which a sandbox refuses this system call, or 0. */
int shortage_forbids(long number, uint64_t first_argument);
