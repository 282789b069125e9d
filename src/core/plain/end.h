/* This process's end of a plain TCP connection. It goes through the kernel, except while it has a session. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/ledger.h"
#include "core/plain/section.h"
#include "core/plain/table/tracked.h"
#include "core/plain/wait/interest.h"
#include "setup/tryst.h"

/* How calls in one direction go. A call counts itself in and then looks at this. A change is made in a section, by
 * storing WAY_CHANGING and then looking at the count. */
enum way { WAY_KERNEL, WAY_CHANGING, WAY_SESSION };

enum { INTERESTS_MAX = 2 };

struct tcp_end {
	struct tracked tracked;
	_Atomic(struct session *) session; /* which it holds; changes in a section */
	struct interest interests[INTERESTS_MAX];

	/* Zeroed from here on when it is made. */
	_Atomic uint8_t sending, receiving;
	struct account account; /* opened once it is busy: until then the kernel can tell `shunt stat` all there is */
	_Atomic uint64_t early_messages[2];
	_Atomic uint32_t senders, readers; /* threads in the kernel, or about to be */
	_Atomic uint64_t tcp_sent, tcp_received, ring_sent, ring_received;
	_Atomic uint64_t replayed; /* counted in both tcp_sent and ring_sent */
	_Atomic int32_t countdown; /* calls until the next try at a meeting */
	_Atomic int kept_error;    /* one that the kernel gave to us rather than to the program */
	_Atomic uint64_t ends_at;  /* 0, or one more than the tcp_received at which a reset stands for end-of-file */
	atomic_bool is_engaged; /* a listener, a session, or a try at one: whoever closes or bars it needs a section */
	atomic_bool is_connected, was_accepted;
	_Atomic uint32_t closed_by;   /* the thread that last closed one of its descriptors, or 0 */
	_Atomic uint8_t holdup;       /* the latest */
	_Atomic uint32_t mid_write;   /* a thread that has put only a part of its bytes in the ring */
	_Atomic uint32_t waiting;     /* calls that will need a descriptor again after a wait of ours */
	_Atomic int stand_in;         /* theirs, if the program closes its own meanwhile */
	uint64_t bytes_at_fork;       /* which are an ancestor's to report */
	union ip_address local, peer; /* only if someone has asked to be told */

	/* In a section. */
	struct tryst tryst;
	unsigned looks, setbacks, doubts;
	bool only_visits;
};

/* Held by the caller; NULL if memory is short. */
struct tcp_end *end_new(void);
void end_destroy(struct tcp_end *end);
struct tcp_end *end_at(uint32_t index);
/* For going through them all, from *at = 0. */
struct tcp_end *end_hold_next(uint32_t *at);
struct tcp_end *end_hold_if_borrowed(struct tcp_end *end, int fd);

static inline void end_release(struct tcp_end *end)
{
	tracked_release(&end->tracked);
}

static ALWAYS_INLINE struct tcp_end *end_hold(int fd)
{
	struct tracked *tracked = tracked_hold(fd);
	if (tracked && unlikely(tracked->kind != TRACKED_END)) {
		tracked_release(tracked);
		return NULL;
	}
	struct tcp_end *end = (struct tcp_end *)tracked;
	return end && unlikely(thread_was_borrowed) ? end_hold_if_borrowed(end, fd) : end;
}

/* Whether a wait for this descriptor has to go through us. */
static inline bool tracked_may_move(int fd)
{
	const struct tracked *tracked = tracked_peek(fd);
	const struct tcp_end *end = (const struct tcp_end *)tracked;
	return tracked &&
	       (!tracked->bar || tracked->share || (tracked->kind == TRACKED_END && (end->session || end->kept_error)));
}

/* What is to become of the bytes that the peer has put in the ring. */
enum unread {
	UNREAD_AWAITED,   /* they must be in the socket on return */
	UNREAD_KEPT,      /* likewise, but our calls go on reading, so those of a dead peer can stay in the ring */
	UNREAD_ABANDONED, /* the last descriptor anywhere is about to close */
};

/* The way back: on return it has no session but an orphan that was kept, and is not listening for one. Not in a
 * section. */
void end_go_back(struct tcp_end *end, enum unread unread);
void end_bar(struct tcp_end *end, enum holdup why);
void end_bar_in_section(struct tcp_end *end, enum holdup why);
void end_note_holdup(struct tcp_end *end, enum holdup why);
/* After the descriptor has left the table, and before the kernel closes it. */
void end_lose_descriptor(struct tcp_end *end, int fd);
void end_stop_waiting(struct tcp_end *end);

/* kept_errors.c */
/* How many since a look last found that none was left. */
extern _Atomic uint32_t errors_kept;

/* For an error that the kernel has given to us rather than to the program. */
void end_keep_error(struct tcp_end *end, int error);
/* These add POLLERR where the kernel would have, had it still held the error. */
void kept_errors_show_in_poll(struct pollfd *fds, nfds_t count);
void kept_errors_show_in_set(struct event_set *set, struct epoll_event *events, int count);

/* joining.c */
/* While this is not 0, no session begins. */
extern _Atomic unsigned plain_halts;
/* A descriptor at or above this means that the program is running out of them. */
extern _Atomic int crowded_from;
extern _Atomic unsigned own_descriptor_count;

void end_wait_to_be_busy(struct tcp_end *end);
void end_advance_slowly(struct tcp_end *end, int fd);
/* In a section. */
void end_stop_listening(struct tcp_end *end);

/* Takes whichever step towards the ring is due. The caller is not counted in. */
static inline void end_advance(struct tcp_end *end, int fd)
{
	/* Relaxed, as in end_count_call. */
	if (end->session || atomic_load_explicit(&end->countdown, memory_order_relaxed) <= 0)
		end_advance_slowly(end, fd);
}

static inline void end_count_message(struct tcp_end *end, enum flow flow, size_t bytes)
{
	if (!account_count(&end->account, flow, bytes))
		ledger_add(&end->early_messages[flow], 1);
}

static inline void end_count_call(struct tcp_end *end, size_t bytes)
{
	enum { BYTES_A_CALL = 16 * KIB };
	/* Relaxed, and not one step: a lost count only delays the meeting. */
	int32_t left = atomic_load_explicit(&end->countdown, memory_order_relaxed);
	if (left > 0)
		atomic_store_explicit(&end->countdown, left - 1 - (int32_t)(bytes / BYTES_A_CALL),
		                      memory_order_relaxed);
}
