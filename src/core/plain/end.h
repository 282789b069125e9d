/* This process's end of a plain TCP connection. Its calls go to the kernel, except while it has a session. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/stats_page.h"
#include "core/plain/section.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/interest.h"
#include "setup/discovery.h"

/* How calls in one direction go. A call counts itself in and then looks at this. A change to ROUTE_SESSION is made in a
 * section, by storing ROUTE_CHANGING and then looking at the count. */
enum route { ROUTE_TCP, ROUTE_CHANGING, ROUTE_SESSION };

/* How busy a connection without a session is; session/pace.c keeps it. */
struct pace {
	_Atomic int32_t countdown; /* calls until the next step towards a session */
	atomic_bool is_busy;
	_Atomic uint8_t setbacks;       /* sessions in a row that did not repay their cost */
	_Atomic uint32_t process_calls; /* the process's count of calls at `timed_from` */
	_Atomic uint64_t timed_from;    /* when the calls now being counted began, or 0 */
};

struct tcp_end {
	struct tracked tracked;
	_Atomic(struct session *) session; /* which it holds; changes in a section */
	struct interest interests[INTERESTS_MAX];

	/* Zeroed from here on when it is made. */
	_Atomic uint8_t sending, receiving; /* each an enum route */
	struct stats_slot
		stats_slot; /* opened once it is busy: until then the kernel can tell `shunt stat` all there is */
	_Atomic uint64_t early_messages[2];
	_Atomic uint32_t senders, readers; /* threads in the kernel, or about to be */
	_Atomic uint64_t tcp_sent, tcp_received, ring_sent, ring_received;
	_Atomic uint64_t replayed; /* counted in both tcp_sent and ring_sent */
	/* What the kernel counts beyond tcp_sent and tcp_received: other holders' bytes, and owed copies. */
	_Atomic uint64_t sent_elsewhere, read_elsewhere, copies_dropped;
	atomic_bool others_may_have_sent, others_may_have_read; /* since the first two were last brought up to date */
	struct pace pace;
	_Atomic int kept_error;   /* one that the kernel gave to us rather than to the program */
	atomic_bool hides_reset;  /* the socket's reset came from the zero linger of a peer that died */
	atomic_bool was_refilled; /* so that the kernel's addresses are no longer the connection's */
	atomic_bool is_engaged; /* a listener, a session, or a try at one: whoever closes or bars it needs a section */
	atomic_bool is_connected, was_accepted;
	_Atomic uint32_t closed_by;      /* the thread that last closed one of its descriptors, or 0 */
	_Atomic uint8_t fallback_reason; /* the latest */
	_Atomic uint32_t mid_write;      /* a thread that has put only a part of its bytes in the ring */
	_Atomic uint32_t waiting;        /* calls that will need a descriptor again after a wait of ours */
	_Atomic int blocked_fd;          /* a duplicate of the socket for those calls, if the program closes its own */
	_Atomic uint64_t cookie;         /* the socket's, from the first session on */
	union ip_address local, peer;    /* known from the first session on, or if someone has asked to be told */

	/* TCP bytes from before a fork are an ancestor's to report. */
	bool is_inherited;
	uint64_t sent_at_fork, received_at_fork;

	/* For session/meeting.c, in a section. */
	struct discovery discovery;
	unsigned looks, visits_left;
	bool options_are_checked;
};

/* Held by the caller; NULL if memory is short. */
struct tcp_end *end_new(void);
void end_destroy(struct tcp_end *end);
struct tcp_end *end_at(uint32_t index);
/* For going through them all, from *at = 0. */
struct tcp_end *end_hold_next(uint32_t *at);
struct tcp_end *end_hold_after_vfork(struct tcp_end *end, int fd);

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
	return end && unlikely(thread_ran_vfork_child) ? end_hold_after_vfork(end, fd) : end;
}

/* Where its kept error is. A socket has one error for all its holders. */
static inline _Atomic int *end_error(const struct tcp_end *end)
{
	struct holders *holders = end->tracked.holders;
	return unlikely(holders) ? &holders->kept_error : (_Atomic int *)&end->kept_error;
}

/* Whether a wait for this descriptor has to go through us. */
static inline bool tracked_may_move(int fd)
{
	const struct tracked *tracked = tracked_peek(fd);
	const struct tcp_end *end = (const struct tcp_end *)tracked;
	return tracked && (!tracked->disabled || (tracked->kind == TRACKED_END && (end->session || *end_error(end))));
}

/* Where a function takes one of the socket's descriptors: whichever the session uses. */
enum { SESSIONS_FD = -1 };

/* Each keeps the connection on TCP for good. After the first, reads still come through the library, which serves what
 * is left in the ring. The second is for readers that do not: it hands that over to the kernel. Not in a section. */
void end_disable_serving(struct tcp_end *end, int fd, enum fallback_reason why);
void end_disable(struct tcp_end *end, int fd, enum fallback_reason why);
/* The same where only the kernel's events go round us. Owed copies then cause a spare event at worst, so this waits
 * only briefly for them. end_disable does so too for DISABLED_EPOLL. */
void end_disable_for_events(struct tcp_end *end, int fd, enum fallback_reason why);
/* The same for a send that only the kernel can make. It never waits for the peer. */
void end_disable_for_send(struct tcp_end *end, int fd);
/* The same for an option that changes what reads give, so that even ours must wait for the kernel to have the bytes. */
void end_disable_entirely(struct tcp_end *end, int fd, enum fallback_reason why);
/* The same for a caller that sees to the session itself, or knows that there is none. */
void end_set_disabled(struct tcp_end *end, enum fallback_reason why);
void end_note_fallback(struct tcp_end *end, enum fallback_reason why);
/* After the descriptor has left the table, and before the kernel closes it. */
void end_lose_descriptor(struct tcp_end *end, int fd);
/* The same for one that the kernel has closed already. */
void end_forget_descriptor(struct tcp_end *end, int fd);
void end_stop_waiting(struct tcp_end *end);

/* kept_errors.c */
/* How many since a look last found that none was left. */
extern _Atomic uint32_t errors_kept;

/* For an error that the kernel has given to us rather than to the program. */
void end_keep_error(struct tcp_end *end, int error);
/* Takes it, or gives 0. A read leaves EPIPE, which TCP tells only to writers. */
int end_take_error(struct tcp_end *end, bool is_reading);
/* For an error from the kernel: whether it is a reset that TCP would not have given. The call must then be made again.
 */
bool end_hides_error(struct tcp_end *end, int fd, ssize_t error);
/* For the kernel's events for this socket, if they show a reset: the events that TCP would have given. */
uint32_t end_correct_events(struct tcp_end *end, int fd, uint32_t wanted, uint32_t events);
/* Adds EPOLLERR where the kernel would have, had it still held the error. */
void kept_errors_show_in_set(struct event_set *set, struct epoll_event *events, int count);

/* session/hand_over.c, in a section. Puts a kept reset back into the socket, for a reader that we cannot tell of it. */
void end_hand_over_error(struct tcp_end *end, int fd);

/* session/advance.c */
void end_advance_slowly(struct tcp_end *end, int fd, bool is_sending);

/* Takes whichever step towards the ring is due. The caller is not counted in. */
static inline void end_advance(struct tcp_end *end, int fd, bool is_sending)
{
	/* Relaxed, as in end_count_call. */
	if (end->session || atomic_load_explicit(&end->pace.countdown, memory_order_relaxed) <= 0)
		end_advance_slowly(end, fd, is_sending);
}

static inline void end_count_message(struct tcp_end *end, enum flow flow, size_t bytes)
{
	if (!stats_slot_count(&end->stats_slot, flow, bytes))
		stats_add(&end->early_messages[flow], 1);
}

/* In judging how busy a connection is, this many bytes count as one more call. */
enum { BYTES_A_CALL = 16 * KIB };

static inline void end_count_call(struct tcp_end *end, size_t bytes)
{
	/* Relaxed, and not one step: a lost count only delays the meeting. */
	int32_t left = atomic_load_explicit(&end->pace.countdown, memory_order_relaxed);
	if (left > 0)
		atomic_store_explicit(&end->pace.countdown, left - 1 - (int32_t)(bytes / BYTES_A_CALL),
		                      memory_order_relaxed);
}
