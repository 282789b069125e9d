/* struct event_set: our state for one of the program's epoll sets, used by epoll_control.c and epoll_wait.c. A wait
 * polls the rings of the *hot* members. The other, cold, members have asked their peers to ring the doorbell.
 * interest.h describes a single member. */
#pragma once

#include "base/owned_lock.h"
#include "core/plain/end.h"
#include "core/plain/wait/kernel_pace.h"

enum { SHADOWED_BUCKETS = 64 };
/* How long a critical section waits for a set's lock. The lock's holder may be in a signal handler that is waiting to
 * enter the critical section. */
#define SET_LOCK_TIMEOUT (50 * MILLISECOND)

struct event_set {
	struct tracked tracked;
	_Atomic int fd; /* any of the set's descriptors; -1 once all are closed */
	_Atomic uint32_t member_count, sleepers;
	struct owned_lock lock;   /* whoever holds this must not enter a critical section */
	struct list members, hot; /* of attached interests */
	/* Shadowed members, hashed by epoll_data, which is all that a kernel event says of its member. */
	struct list shadowed[SHADOWED_BUCKETS];
	/* Counts the waits' passes over the hot list, so that one pass reports a member only once. */
	uint32_t round;
	struct kernel_pace pace;
	atomic_bool is_inherited;   /* from a parent, and not yet used here */
	atomic_bool has_other_user; /* another process uses the set too */
	/* The set is itself waited for, by poll or in another set. That wait counts as one of `sleepers` for good. */
	atomic_bool is_nested;
	bool is_too_large_to_list; /* see listing.c */
	/* Kernel events filled the last wait's array, so the next wait scans the rings first. */
	bool rings_go_first;
	bool was_woken_by_doorbells; /* the last wait slept, and the kernel gave it nothing else */
	/* The kernel may have a new edge for a shadowed member, as after a change. Ours must be merged with that one.
	 */
	bool kernel_may_duplicate;
};

/* Each returns a held set, or NULL. event_set_hold_next iterates over all sets, starting from *at = 0. */
struct event_set *event_set_new(int fd);
void event_set_destroy(struct event_set *set);
struct event_set *event_set_hold(int fd);
struct event_set *event_set_hold_next(uint32_t *at);
/* Keeps the set's present and future members on TCP. Call outside a critical section and the set's lock. */
void event_set_disable(struct event_set *set, enum fallback_reason why);
/* Before a wait for the set itself: keeps all but its one-shot members on TCP. Any other member would need a system
 * call after each report, to keep the set readable. Call as event_set_disable. */
void event_set_nest(int fd);
/* Call after `fd` has left the descriptor table, and before the kernel closes it. */
void event_set_lose_descriptor(struct event_set *set, int fd);
/* In a forked child: marks every set as inherited, and empties its lists for interests_inherit to rebuild. */
void event_sets_inherit(void);
/* Whether this process has a set open that a fork has copied. */
bool event_sets_include_forked(void);
void event_set_claim_slowly(struct event_set *set);

/* Call before using the set. After a fork, this decides which process may attach its members (table/holders.h). */
static inline void event_set_claim(struct event_set *set)
{
	if (unlikely(set->tracked.holders))
		event_set_claim_slowly(set);
}

/* A cookie is an epoll_data value of our own, which the program never sees. It names a member, and says whether the
 * event is from that member's socket or from its doorbell. */
enum cookie_kind { COOKIE_SOCKET, COOKIE_DOORBELL };
enum { COOKIE_MARK = 0xb6, COOKIE_MARK_SHIFT = 24 };

/* Makes a cookie from its low half. Both halves are improbable values, since a program that fills in only data.fd
 * leaves stale bits in the other half. */
static inline uint64_t cookie_around(uint32_t low)
{
	return (uint64_t)(low * 0x9e3779b1U | 0x80000000U) << 32 | low;
}

static inline bool is_cookie(uint64_t data)
{
	return (uint32_t)data >> COOKIE_MARK_SHIFT == COOKIE_MARK && data == cookie_around((uint32_t)data);
}

/* The functions below need the set's lock. */
/* The attached member that the cookie names, or NULL if the cookie is stale. */
struct interest *interest_of_cookie(const struct event_set *set, uint64_t cookie);
static inline struct list *shadowed_with(struct event_set *set, uint64_t data)
{
	return &set->shadowed[data * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (SHADOWED_BUCKETS - 1)];
}

/* Puts the member on the hot list, unless it is there. */
void interest_mark_hot(struct interest *interest);
/* Wakes a thread that sleeps on the set, unless this member cannot: it has no channel, and its socket no event. */
void interest_wake_sleeper(const struct interest *interest);
/* As interest_wake_sleeper, but false if this member cannot. Finding that out may take one more system call. */
bool interest_try_waking_sleeper(const struct interest *interest);
/* Wakes a sleeper if any member is hot. No doorbell will ring for such a member, so the sleeper has to poll it. */
void event_set_pass_hot_members_on(struct event_set *set);
/* Call after a doorbell has left the kernel's set. The kernel then drops its event, which may have been all that was to
 * wake a sleeper for the other hot members. */
void event_set_replace_wake_up(struct event_set *set);
/* After a change to an attached member: shows it to other processes that hold the set (struct interest_copy). */
void interest_publish_slowly(const struct interest *interest);

static inline void interest_publish(const struct interest *interest)
{
	if (unlikely(interest->set->tracked.holders))
		interest_publish_slowly(interest);
}

/* For a member of an inherited set: adopts what the set's last user published. False if that user has detached the
 * member. */
bool interest_catch_up(struct interest *interest);
/* Detaches the member from its session, and restores the program's own registration in the kernel. */
void interest_detach(struct interest *interest);
/* As interest_detach, for a caller that goes through many members, and ends with none hot or by waking a sleeper. */
void interest_detach_among_others(struct interest *interest);
/* For a one-shot member that is not attached: true if it has fired. False if it is armed, or that cannot be told. */
bool interest_has_fired(const struct interest *interest);
/* Whether no other member of the kernel's set has this member's epoll_data. False too if that cannot be told. */
bool interest_has_unique_data(const struct interest *interest);
/* Whether a member that is still open must stay attached though its session is over. Another thread may have been
 * handed the kernel's event for a hidden reset, and only the session can correct that. */
bool interest_guards_sleepers(const struct interest *interest);
/* Returns the member's events, if they are to be reported now, or else 0. An edge is returned only once. */
uint32_t interest_take_events(struct interest *interest);
/* Asks the peer to ring the doorbell at its next write, if the member wants input. Check for events again
 * afterwards. */
void interest_ask_for_doorbell(struct interest *interest);
