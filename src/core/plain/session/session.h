/* One stay of a connection on shared memory. Its state only moves forward, so one that is held too long does no harm.
 *
 *   state       shown by                reads come from                      writes go to
 *   met         end->session            TCP                                  TCP
 *   consented   has_consented           TCP without blocking, and the ring   TCP
 *                                       once the peer has opened it
 *   open        is_open                 (either of the above)                the ring
 *   left        has_left                what remains in the ring, and TCP    TCP
 *   drained     shared->input_is_done   TCP                                  TCP
 *   over        is_over                 TCP: the peer has left too, or its reset has been dealt with
 *   finished    is_finished             TCP: end->session is NULL, and another session may begin
 *
 * Consent and opening come in either order, and a session may be left from any state before. A session whose peer is
 * stopped stays `left` or `drained`. So does one whose peer has died, for as long as it hides the reset.
 *
 * A process leaves before it forks, and the child inherits what remains. So all that matters from `left` on is in
 * struct session_shared, under a lock that the holders share. That lock comes after a section and after an epoll set's
 * lock.
 */
#pragma once

#include "base/service.h"
#include "base/spin.h"
#include "core/plain/end.h"
#include "paths/shm/plain_ring.h"

enum { EVENTS_IN = POLLIN | POLLRDNORM, EVENTS_OUT = POLLOUT | POLLWRNORM, EVENTS_ALL = 0x7fff };
/* A reset shows as both, but a poll that races with it may see either alone. */
enum { EVENTS_OF_RESET = POLLERR | POLLHUP };

/* For a sender that has claimed its ring and is about to send. Only one that is not running takes so long. */
#define COPIES_TIMEOUT (5 * MILLISECOND)

/* What all the processes that hold this end share. Fields that are not atomic are under its lock. */
struct session_shared {
	_Atomic uint32_t lock; /* the holder's thread id */
	atomic_bool is_nonblocking;
	_Atomic uint64_t send_timeout, receive_timeout;
	struct linger linger; /* the program's, while hides_linger says that the socket's is zero */
	bool hides_linger;
	bool has_shut_reading, has_shut_writing;

	/* The outgoing ring. */
	bool is_open, has_begun_replay, has_replayed;
	uint64_t tcp_bytes_before;
	struct ring_place replay_from;

	/* The incoming ring. Both counts run from where its sender claimed it. */
	uint64_t ring_passed; /* bytes read or skipped in the ring */
	uint64_t tcp_passed;  /* of those, the ones whose copies are no longer owed */
	atomic_bool input_is_done;
	bool has_consented, is_handed_over, was_refilled;
	bool refuses_copies; /* it is shut both ways, and a filter strips what remains of the replay */

	/* The socket's death. */
	bool is_dead, hides_reset;
	atomic_bool
		feigns_fin; /* it answers as a socket that has had a FIN, and has neither written nor shut down since */

	struct interest_copy interests[INTERESTS_MAX];
};
_Static_assert(sizeof(struct session_shared) <= HOLDERS_AREA_SIZE, "it fits its place");

struct session {
	struct pooled pooled;
	struct tcp_end *end; /* which it holds */
	struct plain_rings rings;
	struct session_shared *shared;
	_Atomic int fd; /* one of the socket's; changes in a section, under the lock */

	atomic_bool has_consented, is_open, has_left, is_over, is_finished;
	atomic_bool is_fast;     /* both rings are live, so that a call has no step to take */
	atomic_bool must_settle; /* it has been left, so that the rings alone have no answer */
	atomic_bool has_discarded_rings;

	/* wakeups.c */
	int channel;
	_Atomic uint32_t channel_users; /* one for the session until it retires the channel, and one for each call */
	atomic_bool channel_is_retired, has_heard_peer;
	_Atomic uint32_t doorbells_asked;
	_Atomic(const void *) doorbell_holder; /* the one wait that may take bytes from the channel */

	/* The thread that is writing to the ring, and what it alone changes. */
	_Atomic uint32_t writer;
	_Atomic uint64_t writes;
	uint64_t wait_allowed, saving_counted; /* see pace.c */

	_Atomic uint64_t reads;        /* racing readers may lose a count */
	_Atomic uint32_t sends_behind; /* that found the reader behind, and so could not open the ring */
	uint64_t bytes_before;         /* that earlier sessions carried */
	bool is_withdrawn;             /* it was left for the sake of the process, and by no fault of the traffic */

	/* supervision.c, in a section. */
	struct service_watch socket_watch, channel_watch;
	struct service_timer first_look;
	struct list supervised;
	bool has_death_mark, has_unread;
	struct progress {
		uint64_t mark, at;
	} out, in;
	uint64_t left_at;
	struct period {
		bool is_whole;
		uint64_t calls, tcp_received; /* at its beginning */
	} period;
};

/* session.c */

/* In a section. Takes over the channel, whatever the result. */
int session_begin(struct tcp_end *end, int fd, int channel, int memory, bool is_maker);
void session_destroy(struct session *session);
/* In a forked child. */
void session_inherit(struct session *session);
/* Reads whether the socket blocks, and for how long. */
void session_learn_modes(struct session *session, int fd);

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
static inline struct session *session_hold_fast(struct tracked *tracked, int fd)
{
	struct tcp_end *end = (struct tcp_end *)tracked;
	if (tracked->kind != TRACKED_END || !end->session || unlikely(thread_ran_vfork_child))
		return NULL;
	pthread_testcancel();
	struct session *session = session_hold(end);
	if (!session || likely(tracked_peek(fd) == tracked && session->is_fast))
		return session;
	session_release(session);
	return NULL;
}

/* Whether it has been left, or is to be at the next call. */
static inline bool session_is_ending(const struct session *session)
{
	return session->must_settle || plain_rings_are_ending(&session->rings);
}

/* Whether the kernel has every byte and every answer, but for a reset that may have to be hidden. */
static inline bool session_is_drained(const struct session *session)
{
	return session->is_over ||
	       (session->has_left && session->shared->input_is_done && !session->shared->feigns_fin);
}

/* A thread's hold on the holders' lock, with every signal blocked, and what it has learnt under it. */
struct session_access {
	struct session *session;
	struct session_shared *shared;
	int fd;
	struct blocked_signals signals;
	/* From session_settle: the bytes that can be read. Those in the kernel come first. */
	size_t in_kernel, in_ring;
	unsigned ring_state;
};

/* `fd` may be SESSIONS_FD. */
void session_lock(struct session_access *access, struct session *session, int fd);
void session_unlock(const struct session_access *access);

/* handshake.c, in a section. */
void handshake_step(struct tcp_end *end, int fd, const sigset_t *mask);
void handshake_abandon(struct tcp_end *end);

/* opening.c */
/* Whether a step towards the ring can be taken. Before a send, this may wait briefly for the reader to catch up. */
bool session_can_advance(struct session *session, bool is_sending);
/* In a section: consents and opens, where it can. */
void session_advance(struct session *session);

/* leaving.c */
/* Under the lock: leaves if that has not been done, and acts on all that has happened since. It never waits for the
 * peer. False if the kernel has the answers: the session is over, or the descriptor is no longer the socket's, and has
 * been changed to -1. */
bool session_settle(struct session_access *access);
/* Not under an epoll set's lock: the same, and it finishes a session that is over. */
void session_leave(struct session *session, int fd);
/* Not under an epoll set's lock: finishes it if it is over. */
void session_tidy(struct session *session);
/* Under the lock, for bytes that have lost their place: resets the connection. */
void session_break(struct session_access *access, enum fallback_reason why);
/* Under the lock: gives the sender COPIES_TIMEOUT to end what `is_awaited`. False if it has not. */
bool session_await_replay(struct session_access *access, bool (*is_awaited)(const struct session_access *access));
/* These are for a section. */
/* Before this process's descriptors close, as they certainly will if `is_final`. */
void session_prepare_for_close(struct session *session, bool is_final);
/* Finishes it, whatever remains. */
void session_drop(struct session *session);
/* Before session->fd closes. */
void session_change_descriptor(struct session *session, int fd);

/* linger.c, under the lock. */
bool session_hide_linger(struct session_access *access);
void session_hide_linger_for_unread(struct session_access *access);
void session_show_linger(struct session_access *access);
/* For a session that has been left: a zero linger for as long as the ring alone holds unread bytes. */
void session_adjust_linger(struct session_access *access);

/* replay.c, under the lock. Closes both rings, and sends what is unread in ours over TCP. */
void session_replay(struct session_access *access);

/* draining.c, under the lock. */
/* Drops owed copies and skips what has arrived. Returns whether the socket is dead. */
bool session_update_input(struct session_access *access);
/* After session_settle. Reads what is there, and gives 0 if that is nothing. */
size_t session_drain(struct session_access *access, struct iov_cursor *to, int flags);

static inline bool session_is_owed_copies(const struct session_shared *shared)
{
	return shared->tcp_passed < shared->ring_passed;
}

/* dead_peer.c */
/* Under the lock, once the socket is dead: decides whether its reset is hidden, and sees to that. */
void session_judge_reset(struct session_access *access);
/* For a send that the kernel has refused: true if TCP would have taken it, as it does the first after a FIN. */
bool session_takes_last_write(struct session *session, int fd);
int session_shut_down(struct session *session, int fd, int how);

/* hand_over.c, in a section. Before a reader that cannot see the ring gets the socket. False means to try again outside
 * the section: copies are still owed, or the replay is worth a short wait. *deadline, which starts as 0, bounds that
 * wait; with NULL there is none. */
bool session_hand_over(struct session *session, int fd, uint64_t *deadline);

/* readiness.c */
/* For one that is not ending: what the rings say of the wanted events, and which are the kernel's to tell. */
struct readiness {
	uint32_t events, kernels;
};
struct readiness session_readiness(const struct session *session, uint32_t wanted);
/* For one that is ending, or whose socket has shown an end: all its events now. */
uint32_t session_ending_events(struct session *session, int fd, uint32_t wanted);

/* wakeups.c */
/* The channel's descriptor, or -1 if it has been retired. It stays open until it is released. */
int session_hold_channel(struct session *session);
void session_release_channel(struct session *session);
void session_retire_channel(struct session *session);
/* After a record that the reader has asked to hear of. */
void session_wake_reader(struct session *session);
/* Wakes every sleeper and the service thread, at both ends. */
void session_hang_up(struct session *session);
/* Has the peer ring the bell at its next record. Then look again. */
void session_ask_for_doorbell(struct session *session);
/* For a session that has ended: whether the peer read our greeting and hung up without a word, as only one does that
 * cannot understand it. */
bool session_peer_is_of_another_version(struct session *session);
/* For the bell's holder. */
void session_drain_doorbells(struct session *session);

/* supervision.c, in a section. */
int supervision_begin(struct session *session);
/* At consent: from then on the service thread tells sleepers of bytes that come by TCP. */
int supervision_watch_input(struct session *session);
/* The session goes on without the service thread, if it must. */
void supervision_end(struct session *session);
void supervision_dismiss_service(void);
void supervision_forget_parent(void);
