/* Which processes hold a socket or an epoll set once a fork has copied it. The record is in memory that they share, and
 * that no peer sees. Nothing here waits for another process.
 *
 * A socket may begin a session only in its sole holder, since the others would not have the session's memory. An
 * epoll set belongs to the first process that uses it after the fork. Once another uses it too, its members leave
 * shared memory: its `disabled` is then FALLBACK_HOLDERS. */
#pragma once

#include "core/plain/table/heirs.h"
#include "core/plain/table/tracked.h"

enum { HOLDERS_NAMED_MAX = 5, SEVERAL_PROCESSES = INT32_MAX };

struct holders {
	/* Process ids, or 0. A process that was killed stays until another notices. */
	_Atomic uint32_t named[HOLDERS_NAMED_MAX];
	_Atomic uint32_t unnamed; /* holders that found no slot in `named`, or children that have yet to run */
	_Atomic uint32_t user;    /* for an epoll set: the process that uses it, or 0 */
	/* For a socket: the process that has changed its membership of an epoll set which a fork had copied, 0, or
	 * SEVERAL_PROCESSES. The other holders' records of that set are out of date. */
	_Atomic uint32_t registrar;
	_Atomic int kept_error;   /* for a socket: replaces tcp_end.kept_error */
	struct loans loans;       /* for a socket: to the programs that forked holders have become */
	_Atomic uint8_t disabled; /* the reason for which any holder has kept the object on TCP for good, or 0 */
};

/* One fork's records, mapped while this process has any of their objects. */
struct holders_block;

/* In a critical section, before a fork: counts the child among the holders of every object. */
void holders_add_child(void);
/* In the forked child: moves this process from `unnamed` to `named`, if a slot is free. */
void holders_name_child(struct tracked *tracked);
/* holders_leave takes this process off the record, at the last close or before exec. holders_rejoin puts it back after
 * an exec that failed. */
void holders_leave(struct tracked *tracked);
void holders_rejoin(struct tracked *tracked);
/* When the object is freed. */
void holders_release(struct tracked *tracked);

bool holders_include_others(const struct tracked *tracked);
/* Makes this process the user of an epoll set. False if another living process uses it. */
bool holders_become_user(struct tracked *tracked);
bool holders_have_other_user(const struct tracked *tracked);
/* For a socket that has a record; see `registrar`. */
void holders_become_registrar(struct tracked *tracked);
bool holders_have_other_registrar(const struct tracked *tracked);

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
