/* One stay of a connection on shared memory. Its state only moves forward, so one that is held too long does no harm.
 */
#pragma once

#include "base/service.h"
#include "base/spin.h"
#include "core/plain/end.h"
#include "paths/shm/recallable.h"

enum { EVENTS_IN = POLLIN | POLLRDNORM, EVENTS_OUT = POLLOUT | POLLWRNORM, EVENTS_ALL = 0x7fff };

struct session {
	struct pooled pooled;
	struct tcp_end *end; /* which it holds */
	struct recallable_pair rings;
	int fd; /* the program's; the session finishes before any descriptor of the socket closes */
	int channel;
	uint64_t cookie;
	_Atomic uint32_t writer; /* the thread that is writing to the ring */

	atomic_bool has_consented, has_arrived; /* as the reader */
	atomic_bool is_open, is_gated;          /* as the sender */
	uint64_t opened_at;                     /* set before is_open */
	struct linger linger;                   /* the program's, while the socket's is zero */

	atomic_bool is_suspect;  /* a wait has seen an error on the socket */
	atomic_bool is_orphaned; /* the peer or the socket has gone, and what is in the ring can still be read */
	atomic_bool is_recalled, is_finished;
	/* In a section. */
	bool has_replayed, replay_failed, peer_left_unread, is_owed;
	uint64_t replay_end, give_up_at;

	atomic_bool is_nonblocking;
	_Atomic uint64_t send_timeout, receive_timeout;

	_Atomic uint32_t times_full; /* that a writer has wanted room and found none */
	_Atomic uint32_t bells_asked;
	_Atomic(const void *) bell_holder; /* the one wait that may take bytes from the channel */

	/* For supervision.c, in a section. */
	struct service_watch socket_watch, channel_watch;
	struct list in_process;
	struct progress {
		uint64_t mark;
		_Atomic uint64_t at;
	} out, in;
	uint64_t began_at, waiting_since;
	uint32_t times_full_seen;
};

/* How waits in this thread have fared. Whether a spin pays depends on the cores more than on the connection. */
extern FAST_THREAD_LOCAL struct spin_habit thread_spin_habit;

/* In a section. Takes over the channel, whatever the result. */
int session_begin(struct tcp_end *end, int fd, int channel, int memory, bool is_maker);
void session_destroy(struct session *session);
/* In a section: reads whether the socket blocks, and for how long. */
void session_learn_modes(struct session *session);

static inline void session_release(struct session *session)
{
	if (session && unlikely(pooled_release(&session->pooled)))
		session_destroy(session);
}

static inline struct session *session_hold(struct tcp_end *end)
{
	for (struct session *session; (session = end->session);) {
		if (unlikely(!pooled_try_hold(&session->pooled)))
			continue;
		if (likely(end->session == session))
			return session;
		session_release(session);
	}
	return NULL;
}

/* The session of a descriptor whose two directions are both on the ring, held; else NULL. It holds the end in turn.
 * If there is a session, this is a cancellation point. */
static inline struct session *session_hold_settled(struct tracked *tracked, int fd)
{
	struct tcp_end *end = (struct tcp_end *)tracked;
	if (tracked->kind != TRACKED_END || !end->session || unlikely(thread_was_borrowed))
		return NULL;
	pthread_testcancel();
	struct session *session = session_hold(end);
	if (!session || likely(tracked_peek(fd) == tracked && session->has_arrived && session->is_open))
		return session;
	session_release(session);
	return NULL;
}

/* Whether it is on its way back, so that the kernel has the answers again. */
static inline bool session_is_troubled(const struct session *session)
{
	return (recallable_word(&session->rings.in) & WORD_CLOSED) || session->is_orphaned || session->is_recalled;
}

/* Changes whenever that ring's reader takes bytes, from it or from TCP. */
static inline uint64_t session_reader_mark(const struct recallable *ring)
{
	return (recallable_word(ring) & ~(uint64_t)WORD_FLAGS) + ring->control->tcp_read * (WORD_FLAGS + 1);
}

bool session_arrive(struct session *session);
bool session_pass_gate(struct session *session);

/* Whether the next byte to read is the ring's. */
static inline bool session_has_arrived(struct session *session)
{
	return likely(session->has_arrived) || session_arrive(session);
}

/* For an open one: whether so little is left in the socket that the ring may be filled. */
static inline bool session_is_past_gate(struct session *session)
{
	return likely(!session->is_gated) || session_pass_gate(session);
}

static inline bool session_has_room(struct session *session)
{
	return session_is_past_gate(session) && recallable_has_room(&session->rings.out);
}

/* What the rings say of the wanted events, and which events are the kernel's to tell. Ask it afterwards. */
struct readiness {
	uint32_t events, kernels;
};
struct readiness session_readiness(struct session *session, uint32_t wanted);
uint32_t session_merge_events(struct session *session, uint32_t wanted, uint32_t from_rings, uint32_t from_kernel);
/* Has the peer ring the bell when a wanted event may have come. Then look again. */
void session_ask_for_bell(struct session *session, uint32_t wanted);
/* For the bell's holder. */
void session_drain_bells(struct session *session);

/* way_back.c. These are for a section. */
/* Closes both rings and replays ours. It then finishes at once, unless the peer owes us a replay. */
void session_recall(struct session *session);
/* The same, but an orphan, whose writes go by the kernel already, keeps what it has to read. */
void session_stop_writing(struct session *session);
void session_finish(struct session *session);
void session_abandon(struct session *session);
/* For bytes that have lost their place. */
void session_reset(struct session *session, enum holdup why);
/* Acts on whatever has happened to the socket or the channel. */
void session_examine(struct session *session);
bool session_has_stray_bytes(const struct session *session, uint64_t received);
/* Not in a section: recalls, waits for the peer's replay, and finishes. */
void session_leave(struct session *session);
void socket_reset(int fd);

/* replay.c, in a section. Sends what the closed ring holds from `place` on. */
int session_replay(struct session *session, struct ring_place place);
/* Sends what a cork or Nagle's rule is holding back for more bytes, which will now not come that way. */
void socket_push(int fd);
bool replay_would_fit(int fd, int probe_fd, uint32_t segment_size);

/* supervision.c, in a section. */
int supervision_begin(struct session *session);
void supervision_stop_watching(struct session *session);
void supervision_end(struct session *session);
void sessions_recall_all(void);
void sessions_dismiss_service(void);
void sessions_forget_parent(void);
