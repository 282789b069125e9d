/* One socket's membership of one of the program's epoll sets.
 *
 * Without a session the kernel has it as the program gave it, and this is only a record. With one it is *attached*: the
 * session's channel joins the kernel's set under a cookie of ours, and the member is
 *   - shadowed, if plainly edge-triggered: the kernel keeps it as it is, and we add the ring's edges; or else
 *   - taken over: the kernel only tells us, by another cookie, that it has news. Changing it takes no system call.
 * A one-shot member is taken over only when the program arms it, since nothing else shows whether it has fired. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/list.h"
#include "core/plain/api.h"

struct tcp_end;
struct session;

enum { INTERESTS_MAX = 2 };

struct interest {
	_Atomic(struct event_set *) set;   /* which it holds; NULL while free */
	_Atomic(struct session *) session; /* which it holds while attached */
	_Atomic int fd;
	atomic_bool is_unknown; /* one-shot, and not attached */

	/* Under the set's lock. */
	struct tcp_end *end;
	struct epoll_event wanted;
	bool is_present; /* as the program sees it */
	bool is_shadowed, is_spent, is_fresh, was_changed, has_kernel_news, knows_of_leaving;
	uint32_t reported_in;
	uint64_t seen_to;
	struct list among_members, among_hot, among_shadowed;
};

/* What a set's user has made of an attached member since a fork, where the other holders of the socket can see it. The
 * kernel does not know, and one of them may have to carry on with the set. */
struct interest_copy {
	_Atomic uint64_t data;
	_Atomic uint32_t events;
	atomic_bool is_written, is_present, is_spent, is_shadowed, is_detached;
};

static inline bool wants_shadow(const struct epoll_event *event)
{
	return event && (event->events & (EPOLLET | EPOLLONESHOT)) == EPOLLET;
}

/* Holds its set; NULL if it has none. */
struct event_set *interest_hold_set(const struct interest *interest);
/* Frees its place, and lets go of its set. */
void interest_vacate(struct interest *interest);

/* These two are for the holder of the set's lock. */
/* `operation` is the program's, or 0 for a member that the kernel has already. -ENOLINK if it is only the attaching
 * that cannot be done. */
int interest_attach(struct interest *interest, struct session *session, int operation, const struct epoll_event *event);
/* Tells the kernel of an attached member. `event` is NULL for one that the program has removed. */
int interest_register(struct interest *interest, int operation, const struct epoll_event *event);

/* In a section. -EAGAIN if a member cannot be attached yet, which holds up consent. */
int interests_attach(struct tcp_end *end, struct session *session);
void interests_detach(struct tcp_end *end);
/* For a change in its events that neither the kernel nor the bell tells of. */
void interests_wake(struct tcp_end *end);
/* In a forked child, after event_sets_inherit. */
void interests_inherit(struct tcp_end *end);

bool interests_hold_up(const struct tcp_end *end);
/* Whether a member has that number. At the last close, a set that only a parent uses does not count. */
bool interests_name(const struct tcp_end *end, int fd);
/* Before that descriptor closes: a member that could not be detached must never touch its number again. */
void interests_disown(struct tcp_end *end, int fd);
/* DISABLED_EPOLL if one of its sets has been barred, FALLBACK_HOLDERS if two processes use one, or else none. */
enum fallback_reason interests_disable(struct tcp_end *end);
void interests_forget(struct tcp_end *end);
