/* struct interest: one socket's membership of one of the program's epoll sets. epoll_ctl creates it, and a session
 * attaches and detaches it.
 *
 * Without a session the kernel has the member as the program gave it, and this is only a record. With a session the
 * member is *attached*: the session's channel joins the kernel's set under a cookie of ours, and the member is either
 * - *shadowed*, if it is edge-triggered and not one-shot: the kernel keeps the program's registration, and we add the
 *   ring's edges; or
 * - *taken over*: the kernel only tells us, by another cookie, that the socket has events. Changing the member then
 *   takes no system call.
 *
 * A one-shot member is taken over only when the program arms it, or /proc shows that it has fired. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/list.h"
#include "core/plain/api.h"

struct tcp_end;
struct session;

/* The memberships that a socket can have at once, and the copies that its session has room for. Each slot has the copy
 * at its own ordinal; the rest are for members that are attached after leaving. */
enum { INTERESTS_MAX = 64, INTEREST_COPIES_MAX = 112 };

struct interest {
	_Atomic(struct event_set *) set;   /* held; NULL while this slot is free */
	_Atomic(struct session *) session; /* held while attached; else NULL */
	_Atomic int fd;
	atomic_bool is_unknown;          /* one-shot and not attached, so we cannot tell whether it has fired */
	uint8_t ordinal;                 /* the slot's place in its end's list, from 0 */
	_Atomic(struct interest *) next; /* the next slot in that list */

	/* Under the set's lock. */
	struct tcp_end *end;
	struct epoll_event wanted;
	uint8_t copy;    /* while attached: the index of its interest_copy */
	bool is_present; /* in the set, as the program sees it */
	bool is_shadowed;
	bool is_disarmed;        /* one-shot, and has fired */
	bool is_newly_attached;  /* just attached, so the kernel may still report it under the program's data */
	bool was_attached_alone; /* by the socket's sole holder, so every other holder has inherited it attached */
	bool was_changed;        /* by epoll_ctl, since its events were last taken */
	bool has_kernel_events;  /* the socket may have events, so it must be polled */
	bool knows_of_leaving;   /* its events have been taken since the session began to end */
	uint32_t reported_in;    /* the set's round in which it was last reported */
	uint64_t seen_to;        /* how far into the incoming ring its edges have been reported */
	struct list among_members, among_hot, among_shadowed;
};

/* An attached member's state as changed since a fork, in memory that the socket's other holders can see. The kernel
 * does not know this state, and one of those processes may have to carry on with the set. */
struct interest_copy {
	_Atomic uint64_t data;
	_Atomic uint32_t events;
	atomic_bool is_written, is_present, is_disarmed, is_detached;
};

static inline bool wants_shadow(const struct epoll_event *event)
{
	return event && (event->events & (EPOLLET | EPOLLONESHOT)) == EPOLLET;
}

/* interest_slots.c */
/* Visits each slot of an end that the caller holds, the free ones too. */
#define for_each_interest(slot, end)                                                                                   \
	for (struct interest * (slot) = (struct interest *)&(end)->first_interest; (slot); (slot) = (slot)->next)

/* Takes a slot for the descriptor `fd` in `set`, or returns NULL if the end can have no more. Paired with consent: the
 * caller looks for a session afterwards, and consent looks at the slots after there is a session. */
struct interest *interest_take_slot(struct tcp_end *end, struct event_set *set, int fd);
/* A number below 1 << 21 that names the slot, and the slot with such a number, which may be free or NULL. */
uint32_t interest_number(const struct interest *interest);
struct interest *interest_with_number(uint32_t number);
/* Returns the member's set, held, or NULL if the slot is free. */
struct event_set *interest_hold_set(const struct interest *interest);
/* Returns the member's set, held and locked. NULL if the slot is free, or after SET_LOCK_TIMEOUT. The member may have
 * left the set by the time that it is locked. */
struct event_set *interest_lock_set(const struct interest *interest);
/* Undoes interest_lock_set. */
void interest_unlock_set(struct event_set *set);
/* Frees the member's slot in its tcp_end, and releases its set. */
void interest_free_slot(struct interest *interest);
/* Frees all of the end's slots, when the end is destroyed. */
void interests_forget(struct tcp_end *end);

/* interest.c */
/* The next two functions need the set's lock. */
/* Attaches the member to `session`. `operation` is the program's EPOLL_CTL_*, or 0 for a member that the kernel has
 * already. Returns 0, epoll_ctl's error, or -ENOLINK if only the attaching is impossible. */
int interest_attach(struct interest *interest, struct session *session, int operation, const struct epoll_event *event);
/* Tells the kernel of an attached member. `event` is NULL for one that the program has removed. */
int interest_register(struct interest *interest, int operation, const struct epoll_event *event);

/* Attaches all of the socket's members, in a critical section. -EAGAIN if one cannot be attached yet, which delays
 * consent. */
int interests_attach(struct tcp_end *end, struct session *session);
/* Attaches the one-shot members that are found to have fired, in a critical section. This is slow. */
void interests_attach_fired(struct tcp_end *end, struct session *session);
void interests_detach(struct tcp_end *end);
/* As interests_detach, for a session that is over. It may leave a member for the next wait on its set to detach. */
void interests_detach_finished(struct tcp_end *end);
/* In a forked child, after event_sets_inherit. */
void interests_inherit(struct tcp_end *end);

/* Whether a one-shot member that cannot be attached yet keeps the reader from consenting. */
bool interests_block_consent(const struct tcp_end *end);
/* Whether a member was registered under the descriptor `fd`. At the last close, a set that only a parent uses does not
 * count. */
bool interests_use_fd(const struct tcp_end *end, int fd);
/* Call before `fd` closes. Detaches its members whose session has finished, and has the others never use that number
 * again. */
void interests_forget_fd(struct tcp_end *end, int fd);
/* DISABLED_EPOLL if one of the socket's sets is disabled, FALLBACK_HOLDERS if two processes use one, or else
 * FALLBACK_NONE. */
enum fallback_reason interests_fallback_reason(struct tcp_end *end);

/* sleepers.c */
/* Makes waits check the socket again, after a change in its events that neither the kernel nor the doorbell signals. */
void interests_wake(struct tcp_end *end);
/* Call once the session has retired its channel. Wakes by other means any sleeper that the doorbell was to wake. */
void interests_lose_channel(struct tcp_end *end);
