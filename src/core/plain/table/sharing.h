/* Who may move a socket, or take over an epoll set's members, once a fork has given it to several processes.
 *
 * The first to use it afterwards owns it. Use by any other contests it: that process waits until the owner's service
 * thread has taken the way back, and it stays on TCP for good. The peer never sees this memory. */
#pragma once

#include "core/plain/table/tracked.h"

enum { SHARE_LIVE = 1 << 0, SHARE_CONTESTED = 1 << 1 };

struct share {
	_Atomic uint32_t owner; /* a process id, or 0 */
	_Atomic uint32_t state;
	_Atomic uint32_t copies; /* that forks have made of a socket, less those known to be closed */
};

/* One fork's shares, mapped while this process has any of their objects. */
struct share_block;

/* In a section, before a fork: gives a share to each object that lacks one, or else bars it. */
void sharing_begin(void);
void share_release(struct tracked *tracked);

bool share_claim_slowly(struct tracked *tracked, int fd);

/* Before use. False if it is barred because of another process. */
static inline bool share_claim(struct tracked *tracked, int fd)
{
	return likely(!tracked->share) || share_claim_slowly(tracked, fd);
}

/* For a call that needs the kernel's answer, but is no use of the stream: contests only if another has it on the ring.
 */
void share_yield(struct tracked *tracked, int fd);
/* Tells every other process to keep it on TCP, and waits for the owner. `fd` is its descriptor here, or -1. */
void share_contest(struct tracked *tracked, int fd);

/* Around the time in which the kernel lacks some of its state. False if it is contested, or another's. */
bool share_go_live(struct tracked *tracked);
void share_end_life(struct tracked *tracked);

static inline bool share_has_other_holders(const struct tracked *tracked)
{
	struct share *share = tracked->share;
	return share && share->copies;
}

static inline bool share_is_contested(const struct tracked *tracked)
{
	struct share *share = tracked->share;
	return share && (share->state & SHARE_CONTESTED);
}
