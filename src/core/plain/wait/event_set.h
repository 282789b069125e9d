/* One of the program's epoll sets. A wait looks at the *hot* members' rings; the others have asked for their bells. */
#pragma once

#include "base/owned_lock.h"
#include "core/plain/end.h"
#include "core/plain/wait/kernel_pace.h"

enum { SHADOWED_BUCKETS = 64 };

struct event_set {
	struct tracked tracked;
	_Atomic int fd; /* any of its descriptors; -1 once all are closed */
	_Atomic uint32_t member_count, sleepers;
	struct owned_lock lock;                 /* its holder never enters a section */
	struct list members, hot;               /* of attached interests */
	struct list shadowed[SHADOWED_BUCKETS]; /* by their data, which is all that the kernel's events say of them */
	uint32_t round;
	struct kernel_pace pace;
	atomic_bool is_inherited; /* from a parent, and not yet used here */
	atomic_bool is_contested; /* another process uses it too */
	bool rings_go_first;
	bool kernel_may_echo; /* a shadowed member has changed: the kernel has an edge for it, which ours must join */
};

struct event_set *event_set_new(int fd);
void event_set_destroy(struct event_set *set);
struct event_set *event_set_hold(int fd);
struct event_set *event_set_hold_next(uint32_t *at);
void event_set_disable(struct event_set *set, enum fallback_reason why);
void event_set_lose_descriptor(struct event_set *set, int fd);
/* In a forked child. */
void event_sets_inherit(void);
void event_set_claim_slowly(struct event_set *set);

/* Before use. */
static inline void event_set_claim(struct event_set *set)
{
	if (unlikely(set->tracked.holders))
		event_set_claim_slowly(set);
}

enum cookie_kind { COOKIE_SOCKET, COOKIE_DOORBELL };
enum { COOKIE_MARK = 0xb6, COOKIE_MARK_SHIFT = 24 };

/* Both halves are unlikely ones, since a program that fills in only data.fd leaves stale bits in the other. */
static inline uint64_t cookie_around(uint32_t low)
{
	return (uint64_t)(low * 0x9e3779b1U | 0x80000000U) << 32 | low;
}

static inline bool is_cookie(uint64_t data)
{
	return (uint32_t)data >> COOKIE_MARK_SHIFT == COOKIE_MARK && data == cookie_around((uint32_t)data);
}

/* The rest is for the holder of the set's lock. */
/* NULL if the cookie is a stale one. */
struct interest *interest_of_cookie(const struct event_set *set, uint64_t cookie);
static inline struct list *shadowed_with(struct event_set *set, uint64_t data)
{
	return &set->shadowed[data * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (SHADOWED_BUCKETS - 1)];
}

void interest_heat(struct interest *interest);
/* Wakes a thread that sleeps on the set. */
void interest_kick(const struct interest *interest);
/* After a change to an attached member. */
void interest_publish_slowly(const struct interest *interest);

static inline void interest_publish(const struct interest *interest)
{
	if (unlikely(interest->set->tracked.holders))
		interest_publish_slowly(interest);
}

/* For a member of an inherited set: takes on what the set's last user published. False if that has detached it. */
bool interest_catch_up(struct interest *interest);
/* Gives the member back to the kernel. */
void interest_detach(struct interest *interest);
/* Its events, if they are to be reported now. An edge is given only once. */
uint32_t interest_take_events(struct interest *interest);
void interest_ask_for_doorbell(struct interest *interest);
