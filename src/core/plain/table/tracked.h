/* The descriptor table, which every call consults: a map from the program's descriptors to the TCP sockets, epoll
 * sets and io_urings that we saw it create. Nothing here takes a lock.
 *
 * Atomics in this folder are sequentially consistent unless they say otherwise. Most pair as two flags do: each side
 * stores its own and then loads the other's, so that at least one sees the other. */
#pragma once

#include "base/pool.h"
#include "base/process.h"
#include "base/sys.h"
#include "core/plain/api.h"

enum tracked_kind { TRACKED_END = 1, TRACKED_SET, TRACKED_URING };
/* How this process is counted in an object's struct holders: not at all, by its id, or in `unnamed`. */
enum holding { HOLDING_NONE, HOLDING_NAMED, HOLDING_UNNAMED };
enum { TABLE_PAGE = 1024, TABLE_PAGES = 1024 };

/* The first member of struct tcp_end, struct event_set and struct uring. Each descriptor of the object holds a
 * reference. */
struct tracked {
	struct pooled pooled;
	_Atomic uint8_t kind;
	_Atomic uint8_t disabled; /* a permanent fallback reason (DISABLED_*), or 0 */
	_Atomic uint8_t holding;  /* an enum holding */
	_Atomic int descriptors;
	_Atomic(struct holders *) holders; /* NULL until a fork; see holders.h */
	struct holders_block *holders_block;
};

typedef _Atomic(struct tracked *) table_entry;
extern _Atomic(void *) table_pages[TABLE_PAGES];
/* One more than the highest descriptor ever tracked. */
extern _Atomic int table_limit;
/* Set by a vfork child, which shares thread-local storage with the thread that called vfork. */
extern FAST_THREAD_LOCAL bool thread_ran_vfork_child;
/* Set for good before the first child that no fork handler sees. */
extern atomic_bool process_may_have_vfork_child;

/* The object that `fd` refers to, or NULL. No reference is taken, so it may be freed meanwhile; but pooled memory stays
 * readable and keeps its type. */
static inline struct tracked *tracked_peek(int fd)
{
	if (unlikely((unsigned)fd >= TABLE_PAGE * TABLE_PAGES))
		return NULL;
	table_entry *page = table_pages[(unsigned)fd / TABLE_PAGE];
	return page ? page[(unsigned)fd % TABLE_PAGE] : NULL;
}

void tracked_destroy(struct tracked *tracked);

static inline HOT void tracked_release(struct tracked *tracked)
{
	if (unlikely(pooled_release(&tracked->pooled)))
		tracked_destroy(tracked);
}

/* As tracked_peek, with a reference that the caller drops by tracked_release. */
static inline struct tracked *tracked_hold(int fd)
{
	for (struct tracked *tracked; (tracked = tracked_peek(fd));) {
		if (unlikely(!pooled_try_hold(&tracked->pooled)))
			continue;
		if (likely(tracked_peek(fd) == tracked))
			return tracked;
		tracked_release(tracked);
	}
	return NULL;
}

/* Initialises an object that has just been taken from its pool. The caller then holds it. */
void tracked_publish(struct tracked *tracked, enum tracked_kind kind);
/* Enters `fd` in the table as one more descriptor of the object. False if the number is too high, or memory is
 * short. */
bool tracked_install(struct tracked *tracked, int fd);
/* Takes `fd` out of the table. Returns its object, whose reference passes to the caller, or NULL. */
struct tracked *tracked_remove(int fd);
/* Any descriptor of the object, or -1. This searches the table. */
int tracked_descriptor(const struct tracked *tracked);

/* Whether this is a child that no fork handler has seen, as after vfork: it must leave the tables alone. This takes a
 * system call. So the opening and closing of a socket that has never been busy go by process_may_have_vfork_child,
 * which misses only a child made behind the preload's back, as by the program's own syscall instruction. */
bool process_is_vfork_child(void);

/* Drops the entry of a descriptor that was closed without our seeing it. */
void tracked_forget(int fd);
