/* struct tcp_end: this process's state for one plain socket, shared by all of the socket's descriptors. The program's
 * calls on the socket go to the kernel, except while it has a session (session/session.h). Every part of the plain core
 * uses this header.
 *
 * Ends are reference-counted: to "hold" one is to own a reference, which end_release drops. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/stats_page.h"
#include "core/plain/section.h"
#include "core/plain/session/challenge.h"
#include "core/plain/table/holders.h"
#include "core/plain/wait/interest.h"
#include "setup/discovery.h"

/* Where calls in one direction go. A call increments `senders` or `readers` and then loads the route. A change to
 * ROUTE_SESSION is made in a critical section, by storing ROUTE_CHANGING and then loading that count. So at least one
 * of the two sees the other. */
enum route { ROUTE_TCP, ROUTE_CHANGING, ROUTE_SESSION };

/* How busy a connection without a session is; session/pace.c keeps it. */
struct pace {
	_Atomic int32_t countdown; /* calls until the next step towards a session */
	atomic_bool is_busy;
	_Atomic uint8_t backoff;        /* sessions in a row that did not repay their cost; each delays the next */
	_Atomic uint32_t process_calls; /* the process's count of calls at `timed_from` */
	_Atomic uint64_t timed_from;    /* when the calls now being counted began, or 0 */
};

/* The bytes that totals.c has added to the process's totals, by enum flow. */
struct bytes_in_totals {
	_Atomic uint64_t by_ring[2], by_tcp[2];
};

struct tcp_end {
	struct tracked tracked;
	_Atomic(struct session *) session; /* held by this end; changes in a critical section */
	struct interest first_interest;
	/* Few ends use these two, so end_destroy zeroes them only if need be. Both change in a critical section. */
	struct challenge challenge;
	struct loans loans;               /* to the programs that this process has started */
	struct bytes_in_totals in_totals; /* zeroed likewise */

	/* end_new zeroes every field from here on. */
	_Atomic uint8_t sending, receiving; /* each an enum route */
	/* Opened once the connection is busy. Until then the kernel can tell `shunt stat` all there is. */
	struct stats_slot stats_slot;
	/* Messages counted before the stats slot was opened, indexed by enum flow. */
	_Atomic uint64_t early_messages[2];
	_Atomic uint32_t senders, readers; /* threads in the kernel, or about to be */
	_Atomic uint64_t tcp_sent, tcp_received, ring_sent, ring_received;
	_Atomic uint64_t replayed; /* counted in both tcp_sent and ring_sent */
	/* What the kernel counts beyond tcp_sent and tcp_received: other holders' bytes, and owed copies. */
	_Atomic uint64_t sent_elsewhere, read_elsewhere, copies_dropped;
	/* Whether another holder may have moved bytes since sent_elsewhere or read_elsewhere was last updated. */
	atomic_bool others_may_have_sent, others_may_have_read;
	struct pace pace;
	_Atomic int kept_error;   /* a socket error that our own call took from the kernel; see end_error */
	atomic_bool hides_reset;  /* the socket's reset came from the zero linger of a peer that died */
	atomic_bool was_refilled; /* so that the kernel's addresses are no longer the connection's */
	/* Has a discovery listener, a session, or a handshake under way. To close or disable the socket then takes a
	 * critical section. */
	atomic_bool has_shm_state;
	atomic_bool is_connected, was_accepted;
	_Atomic uint32_t closed_by;      /* the thread that last closed one of its descriptors, or 0 */
	_Atomic uint8_t fallback_reason; /* why the connection is on TCP, as last recorded */
	/* Why it last returned from shared memory, unless it is there again; and for FALLBACK_PEER_LEFT, the peer's
	 * reason. */
	_Atomic uint8_t left_because, peers_reason;
	atomic_bool is_on_shm;        /* as last shown */
	_Atomic uint32_t mid_write;   /* a thread that has put only a part of its bytes in the ring */
	_Atomic uint32_t waiting;     /* calls that wait in the library, and will need a descriptor afterwards */
	_Atomic int blocked_fd;       /* a duplicate of the socket for those calls, if the program closes its own */
	_Atomic uint64_t cookie;      /* the socket's, from the first session on */
	union ip_address local, peer; /* known from the first session on, or if someone has asked to be told */

	/* TCP bytes from before a fork are an ancestor's to report. */
	bool is_inherited;
	uint64_t sent_at_fork, received_at_fork;

	/* For session/handshake.c, in a critical section. */
	struct discovery discovery;
	unsigned accept_tries;  /* times that we have checked our listener for the peer */
	unsigned connects_left; /* times that we will only try to connect, before listening again */
	bool options_are_checked;
};

/* Returns a new end, held by the caller, or NULL if memory is short. */
struct tcp_end *end_new(void);
void end_destroy(struct tcp_end *end);
/* The end at this index of the pool, or NULL. It is not held, and may be a free one. */
struct tcp_end *end_at(uint32_t index);
/* Iterates over all ends, starting from *at = 0. Returns the next, held, or NULL after the last. */
struct tcp_end *end_hold_next(uint32_t *at);
/* The slow path of end_hold. Returns `end`; or in a vfork child, releases it and returns NULL. */
struct tcp_end *end_hold_after_vfork(struct tcp_end *end, int fd);

static inline void end_release(struct tcp_end *end)
{
	tracked_release(&end->tracked);
}

/* Returns the end that `fd` refers to, held, or NULL if `fd` is not a tracked TCP socket. */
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

/* Where the socket's kept error is stored. After a fork that is shared memory, since a socket has one error for all the
 * processes that hold it. */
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

/* As an `fd` argument: use whichever of the socket's descriptors the session uses. */
enum { SESSIONS_FD = -1 };

/* Each end_disable function keeps the connection on TCP for good. Call them outside a critical section.
 *
 * end_disable_serving is for a caller whose reads still come through the library, which serves what is left in the
 * ring. end_disable is for readers that bypass the library: it hands the ring's unread bytes over to the kernel. */
void end_disable_serving(struct tcp_end *end, int fd, enum fallback_reason why);
void end_disable(struct tcp_end *end, int fd, enum fallback_reason why);
/* As end_disable, where only the kernel's events bypass the library. Owed copies (session/draining.c) then cause a
 * spurious event at worst, so this waits only briefly for them. end_disable does so too for DISABLED_EPOLL. */
void end_disable_for_events(struct tcp_end *end, int fd, enum fallback_reason why);
/* Disables the socket before a send that only the kernel can make. Never waits for the peer. */
void end_disable_for_send(struct tcp_end *end, int fd, enum fallback_reason why);
/* Disables the socket before it gets an option that changes what reads return. Even reads through the library must then
 * wait for the kernel to have the bytes. */
void end_disable_entirely(struct tcp_end *end, int fd, enum fallback_reason why);
/* Before a program starts that will inherit the socket. As end_disable, but only for as long as an heir may hold the
 * socket. `is_own_exec` says that this process will become that program. */
void end_lend(struct tcp_end *end, int fd, struct heir heir, bool is_own_exec);
/* As end_disable, but the connection may move again. */
void end_hand_over(struct tcp_end *end, int fd);
/* Only marks the socket as disabled, for a caller that leaves the session itself or knows that there is none. May be
 * called in a critical section. */
void end_set_disabled(struct tcp_end *end, enum fallback_reason why);
/* Records why the connection is on TCP, or FALLBACK_NONE if it is on shared memory, and tells the user of a change. */
void end_note_fallback(struct tcp_end *end, enum fallback_reason why);
/* Before a session is left: records why, unless a reason is known already. */
void end_note_leaving(struct tcp_end *end, enum fallback_reason why);
/* Call after `fd` has left the descriptor table, and before the kernel closes it. */
void end_lose_descriptor(struct tcp_end *end, int fd);
/* As end_lose_descriptor, for a descriptor that the kernel has closed already. */
void end_forget_descriptor(struct tcp_end *end, int fd);
/* Undoes transfer_begin_waiting. The last waiting call closes blocked_fd. */
void end_stop_waiting(struct tcp_end *end);

/* kept_errors.c */
/* Counts the errors kept since epoll_wait last found that none was left. While it is 0, no search is needed. */
extern _Atomic uint32_t errors_kept;

/* Stores a socket error that our own call took from the kernel, so that the program's next call gets it. */
void end_keep_error(struct tcp_end *end, int error);
/* Returns and clears the kept error, or returns 0. A read leaves EPIPE, which TCP tells only to writers. */
int end_take_error(struct tcp_end *end, bool is_reading);
/* Whether `error`, from the kernel, is a reset that TCP would not have given. The call must then be made again. */
bool end_hides_error(struct tcp_end *end, int fd, ssize_t error);
/* Given `events` from the kernel that show a reset, returns the events that TCP would have given. */
uint32_t end_correct_events(struct tcp_end *end, int fd, uint32_t wanted, uint32_t events);
/* Adds EPOLLERR where the kernel would have, had it still held the error. */
void kept_errors_show_in_set(struct event_set *set, struct epoll_event *events, int count);

/* session/hand_over.c, in a critical section. Puts a kept error back into the socket, for a reader that bypasses the
 * library. */
void end_hand_over_error(struct tcp_end *end, int fd);

/* session/advance.c */
void end_advance_slowly(struct tcp_end *end, int fd, bool is_sending);

/* Takes whichever step towards the ring is due. The calling thread must not be counted in `senders` or `readers`. */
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

static inline void end_count_call(struct tcp_end *end, size_t bytes)
{
	/* Relaxed, and not a read-modify-write: a lost count only delays the handshake. */
	int32_t left = atomic_load_explicit(&end->pace.countdown, memory_order_relaxed);
	if (left > 0)
		atomic_store_explicit(&end->pace.countdown, left - 1 - (int32_t)(bytes / PLAIN_BYTES_A_CALL),
		                      memory_order_relaxed);
}
