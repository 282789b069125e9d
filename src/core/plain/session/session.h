/* A session: one stay of a connection on shared memory. This header declares what the files of this folder offer
 * to each other and to the rest of the plain core; docs/internals/plain-sockets.md explains the protocol.
 *
 * A session has a ring for each direction, and a Unix socket to the peer, the *channel*, for doorbells and hang-ups.
 * Its state only moves forward, so a reference that is held too long does no harm.
 *
 *   state       shown by                reads come from                      writes go to
 *   begun       end->session            TCP                                  TCP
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
 * struct session_shared, under the session lock, which those processes share. Take that lock after entering a
 * critical section and after an epoll set's lock.
 */
#pragma once

#include "base/deferral.h"
#include "base/service.h"
#include "base/spin.h"
#include "core/plain/end.h"
#include "paths/shm/plain_ring.h"

enum { EVENTS_IN = POLLIN | POLLRDNORM, EVENTS_OUT = POLLOUT | POLLWRNORM, EVENTS_ALL = 0x7fff };
/* A reset shows as both, but a poll that races with it may see either alone. */
enum { EVENTS_OF_RESET = POLLERR | POLLHUP };

/* How long to wait for the replay of a sender that has claimed its ring. Only a sender that is not running takes so
 * long. */
#define COPIES_TIMEOUT (5 * MILLISECOND)

/* What all the processes that hold this end share. Fields that are not atomic are under `lock`, the session lock. */
struct session_shared {
	_Atomic uint32_t lock; /* the id of the thread that has the lock, or 0 */
	atomic_bool is_nonblocking;
	_Atomic uint64_t send_timeout, receive_timeout;
	struct linger linger; /* the program's, while hides_linger says that the socket's is zero */
	atomic_bool hides_linger;
	bool has_shut_reading, has_shut_writing;

	/* The outgoing ring. */
	bool is_open, has_begun_replay, has_replayed;
	uint64_t tcp_bytes_before; /* sent by TCP before the ring opened */
	struct ring_place replay_from;

	/* The incoming ring. Both counts run from where its sender claimed it. */
	uint64_t ring_passed; /* bytes read or skipped in the ring */
	uint64_t tcp_passed;  /* of those, the ones whose copies are no longer owed */
	atomic_bool input_is_done;
	atomic_bool has_had_owed_copies; /* so that an event from the kernel may be for bytes already read */
	bool has_consented, is_handed_over, was_refilled;
	bool replay_has_stalled; /* a read has waited for it in vain, so no other does */
	bool refuses_copies;     /* the socket is shut both ways, and a filter strips the rest of the replay */

	/* Once the socket has been reset or closed at both ends; see dead_peer.c. */
	atomic_bool is_dead;
	bool hides_reset;
	/* Calls get the answers of a socket that has had a FIN, and has neither written nor shut down since. */
	atomic_bool emulates_fin;

	_Atomic uint32_t late_copies; /* how many of `interests` have gone to members attached after leaving */
	struct interest_copy interests[INTEREST_COPIES_MAX];
};
_Static_assert(sizeof(struct session_shared) <= HOLDERS_AREA_SIZE, "it fits its place");

struct session {
	struct pooled pooled;
	/* Only these three may be read without holding the session, since session_begin clears them atomically. */
	atomic_bool is_fast;    /* both rings are live, so that a call has no step to take */
	atomic_bool needs_sync; /* it has been left, so calls must use session_sync and not just the rings */
	atomic_bool is_finished;

	struct tcp_end *end; /* held by the session */
	struct plain_rings rings;
	struct session_shared *shared;
	_Atomic int fd; /* One of the socket's descriptors. Changes in a critical section, under the session lock. */

	atomic_bool has_consented, is_open, has_left, is_over, has_discarded_rings;
	_Atomic uint32_t lockers; /* this process's threads that hold or want the session lock; see session.c */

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

	_Atomic uint64_t reads;         /* racing readers may lose a count */
	_Atomic uint32_t calls_blocked; /* calls that found consent delayed by a one-shot member */
	_Atomic uint32_t sends_behind;  /* sends that found the reader behind, and so could not open the ring */
	uint64_t bytes_before;          /* the end's ring bytes from earlier sessions */
	bool is_withdrawn;              /* left for the process's sake (as before a fork), not because of its traffic */

	/* supervision.c, in a critical section. */
	struct service_watch socket_watch, channel_watch;
	struct service_timer start_timer;
	struct list supervised;
	atomic_bool has_death_mark; /* also read outside the section; no ring is used before it is set */
	bool has_unread;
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

/* Maps the rings in the memfd `memory` and sets end->session, in a critical section. `is_maker` says that this end
 * created the memfd. Takes ownership of `channel`, whatever the result. Returns 0 or a negative errno. */
int session_begin(struct tcp_end *end, int fd, int channel, int memory, bool is_maker);
void session_destroy(struct session *session);
/* In a forked child: resets the per-process state of a session that the parent left before the fork. */
void session_inherit(struct session *session);
/* Reads whether the socket blocks, and for how long. */
void session_learn_modes(struct session *session, int fd);

static inline void session_release(struct session *session)
{
	if (session && unlikely(pooled_release(&session->pooled)))
		session_destroy(session);
}

/* Returns the end's session, held, or NULL. */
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

/* The session of a descriptor whose two directions are both on the ring, held; else NULL. The session holds the end in
 * turn. If there is a session, this is a cancellation point. */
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

/* Whether the session has been left, or must be at the next call. */
static inline bool session_is_ending(const struct session *session)
{
	return session->needs_sync || plain_rings_are_ending(&session->rings);
}

/* Whether the kernel has every byte and every answer, but for a reset that may have to be hidden. */
static inline bool session_is_drained(const struct session *session)
{
	return session->is_over ||
	       (session->has_left && session->shared->input_is_done && !session->shared->emulates_fin);
}

/* Whether the peer may yet cause a reset that has to be hidden: by dying with its zero linger, or by refilling its
 * socket with bytes that it has kept in the ring. */
static inline bool session_may_get_false_reset(const struct session *session)
{
	return plain_ring_has_zero_linger(&session->rings.in) || (plain_ring_state(&session->rings.out) & RING_KEPT);
}

/* One thread's hold on the session lock, with signal handlers deferred, and what the thread has learnt under it. */
struct session_access {
	struct session *session;
	struct session_shared *shared;
	int fd;
	struct deferral deferral;
	/* From session_sync: the bytes that can be read. Those in the kernel come first. */
	size_t in_kernel, in_ring;
	unsigned ring_state;
};

/* Takes the session lock. `fd` is a descriptor of the socket, or SESSIONS_FD. */
void session_lock(struct session_access *access, struct session *session, int fd);
void session_unlock(const struct session_access *access);
/* Sets is_over without the session lock, unless a thread of this process holds that lock or is waiting for it. */
void session_try_marking_over(struct session *session);

/* handshake.c, in a critical section. */
/* Takes one step of peer discovery, and begins a session if the peer is there. `deferral` is the critical section's. */
void handshake_step(struct tcp_end *end, int fd, bool is_sending, struct deferral *deferral);
/* Closes the end's discovery listener, if it has one. */
void handshake_abandon(struct tcp_end *end);

/* opening.c */
/* Whether a step towards the ring can be taken. Before a send, this may wait briefly for the reader to catch up. */
bool session_can_advance(struct session *session, bool is_sending);
/* In a critical section: consents to the incoming ring and opens the outgoing one, where possible. */
void session_advance(struct session *session);
/* After a read that took bytes from the kernel by ROUTE_TCP. Takes the session lock. */
void session_note_kernel_read(struct session *session);

/* leaving.c */
/* Under the session lock: leaves the session if that has not been done, and brings its state and `access` up to date
 * with the socket and the rings. Never waits for the peer. False if the kernel has the answers: either the session is
 * over, or access->fd is no longer the socket's and has been set to -1. */
bool session_sync(struct session_access *access);
/* Takes the session lock for session_sync, and then calls session_finish_if_over. Not under an epoll set's lock. */
void session_leave(struct session *session, int fd);
/* As session_leave, for a session that has been left, but without the session lock. So it can finish the session only
 * if nothing remains to be read from the ring or hidden. */
void session_finish_without_lock(struct session *session);
/* Detaches the session from its end if the session is over. Not under the session lock or an epoll set's lock. */
void session_finish_if_over(struct session *session);
/* Under the session lock: resets the connection, because its bytes can no longer be delivered in order. */
void session_reset(struct session_access *access, enum fallback_reason why);
/* Under the session lock: waits up to COPIES_TIMEOUT for `is_awaited` to turn false. Returns false on time-out. */
bool session_await_replay(struct session_access *access, bool (*is_awaited)(const struct session_access *access));
/* Call the next three functions in a critical section. */
/* Leaves, and waits briefly for owed copies, before this process's descriptors close. `is_final` says that they
 * certainly will; an exec may fail. */
void session_prepare_for_close(struct session *session, bool is_final);
/* Finishes the session at once, even with bytes unread or owed. */
void session_drop(struct session *session);
/* Before session->fd closes: leaves the session, and goes on with the duplicate `fd`. */
void session_change_descriptor(struct session *session, int fd);

/* linger.c, under the session lock. */
/* Sets a zero SO_LINGER before the outgoing ring opens, and saves the program's value. False if the ring must not
 * open. */
bool session_hide_linger(struct session_access *access);
void session_hide_linger_for_unread(struct session_access *access);
/* Restores the program's SO_LINGER, and tells the peer so. */
void session_show_linger(struct session_access *access);
/* For a session that has been left: keeps the linger zero for as long as the ring alone holds unread bytes. */
void session_adjust_linger(struct session_access *access);

/* replay.c, under the session lock. Closes both rings, and sends what is unread in the outgoing one over TCP. */
void session_replay(struct session_access *access);

/* draining.c, under the session lock. */
/* Drops owed copies and skips what has arrived. Returns whether the socket is dead. */
bool session_update_input(struct session_access *access);
/* After session_sync. Reads the available bytes without waiting, and returns their count, which may be 0. */
size_t session_drain(struct session_access *access, struct iov_cursor *to, int flags);

/* Whether the replay has yet to bring *owed copies*: bytes that were read from the ring, and must be dropped when they
 * arrive by TCP. */
static inline bool session_is_owed_copies(const struct session_shared *shared)
{
	return shared->tcp_passed < shared->ring_passed;
}

/* dead_peer.c */
/* Under the session lock, once the socket is dead: decides whether its reset is hidden, and if so hides it. */
void session_classify_reset(struct session_access *access);
/* For a send that the kernel has refused: true if TCP would have taken it, as it does the first after a FIN. */
bool session_takes_last_write(struct session *session, int fd);
/* shutdown() for a socket that has a session. Takes the session lock, as does session_takes_last_write. */
int session_shut_down(struct session *session, int fd, int how);

/* hand_over.c, in a critical section. Gets the unread bytes into the kernel, for a reader that cannot see the ring.
 * False means to try again outside the section: copies are still owed, or the replay is worth a short wait. *deadline,
 * which starts as 0, bounds that wait; with NULL there is none. */
bool session_hand_over(struct session *session, int fd, uint64_t *deadline);

/* readiness.c */
/* For a session that is not ending: the wanted events that the rings show, and those that only the kernel can tell. */
struct readiness {
	uint32_t events, ask_kernel;
};
struct readiness session_readiness(const struct session *session, uint32_t wanted);
/* All of the socket's poll events now, for a session that is ending or whose socket has shown a hang-up. Takes the
 * session lock. */
uint32_t session_ending_events(struct session *session, int fd, uint32_t wanted);

/* wakeups.c */
/* The channel's descriptor, or -1 if it has been retired. It stays open until it is released. */
int session_hold_channel(struct session *session);
void session_release_channel(struct session *session);
/* Drops the session's own reference to the channel, which closes when its last user releases it. */
void session_retire_channel(struct session *session);
/* Wakes the peer's reader, after a record for which it had set its wakeup flag. */
void session_wake_reader(struct session *session);
/* Wakes every sleeper and the service thread, at both ends. */
void session_hang_up(struct session *session);
/* Asks the peer to ring the doorbell at its next record. Check the ring again afterwards. */
void session_ask_for_doorbell(struct session *session);
/* For a session that has ended: whether the peer read our handshake message and hung up without a reply. Only a peer
 * that cannot understand the message does that. */
bool session_peer_is_of_another_version(struct session *session);
/* Discards the doorbell bytes that are waiting in the channel. Only for the wait that is doorbell_holder. */
void session_drain_doorbells(struct session *session);

/* supervision.c, in a critical section. */
/* Has the service thread watch the session, and starts that thread if need be. Returns 0 or a negative errno. */
int supervision_begin(struct session *session);
/* At consent: from then on the service thread tells sleepers of bytes that come by TCP. */
int supervision_watch_input(struct session *session);
/* Stops watching the session. If it is not finished, the program's own calls see it to its end. */
void supervision_end(struct session *session);
/* Stops the periodic check, and lets the service thread exit unless another face needs it. */
void supervision_stop_service(void);
/* In a forked child, which has no service thread: empties the list of watched sessions. */
void supervision_forget_parent(void);
