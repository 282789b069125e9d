/* Which processes hold a socket or an epoll set once a fork has copied it. The record is in memory that they share, and
 * that no peer sees. Nothing here waits for another process.
 *
 * A socket may begin a session only in its sole holder, since the others would not have the session's memory.
 * An epoll set belongs to the first process that uses it after the fork. Once another uses it too, its members leave
 * shared memory: its bar is then FALLBACK_HOLDERS. */
#pragma once

#include "core/plain/table/tracked.h"

enum { HOLDERS_NAMED_MAX = 5 };

struct holders {
	_Atomic uint32_t
		named[HOLDERS_NAMED_MAX]; /* process ids, or 0; one that was killed stays until it is noticed */
	_Atomic uint32_t unnamed;         /* those that found no place above, or have yet to run */
	_Atomic uint32_t user;            /* of an epoll set: a process id, or 0 */
	_Atomic int kept_error;           /* of a socket, in the place of its end's own */
	_Atomic uint8_t disabled;         /* a reason for which any of them has kept it on TCP for good */
};

/* One fork's records, mapped while this process has any of their objects. */
struct holders_block;

/* In a section, before a fork: counts the child among the holders of every object. */
void holders_add_child(void);
/* In that child. */
void holders_name_child(struct tracked *tracked);
/* When this process lets go of the object, as by close or exec; and after an exec that failed. */
void holders_leave(struct tracked *tracked);
void holders_rejoin(struct tracked *tracked);
/* When the object is freed. */
void holders_release(struct tracked *tracked);

bool holders_include_others(const struct tracked *tracked);
/* For an epoll set. False if another living process uses it. */
bool holders_become_user(struct tracked *tracked);

static inline enum fallback_reason holders_disabled(const struct tracked *tracked)
{
	struct holders *holders = tracked->holders;
	return holders ? holders->disabled : FALLBACK_NONE;
}

static inline void holders_set_disabled(struct tracked *tracked, enum fallback_reason why)
{
	struct holders *holders = tracked->holders;
	if (holders)
		holders->disabled = (uint8_t)why;
}
