/* The private state of an shm link, shared by the files of paths/shm. */
#pragma once

#include "base/own_fd.h"
#include "base/service.h"
#include "base/shared_slot.h"
#include "paths/shm/shm.h"

/* Shared with forked children, so that any of them can carry on where another stopped. */
struct shm_state {
	struct link_status status;
	_Atomic uint64_t handled_end_state; /* the peer's end_state, as last acted on */
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock write_lock;
	struct ring_writer writer;
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock read_lock;
	struct ring_reader reader;
	/* `writer` and `reader` are the link's only lane, or its bytes. On a link with both lanes, the next three
	 * fields are for the records. */
	struct ring_writer second_writer;
	struct shared_lock record_lock;
	struct ring_reader second_reader;
	atomic_bool peer_has_closed; /* every process at the peer has closed the socket */
	/* For grants.c: the last generation given to a grant, and which guard words are in use. */
	uint32_t generations;
	uint64_t taken_guards[GUARDS / 64]; /* a bit for each */
};
_Static_assert(sizeof(struct shm_state) <= SHARED_SLOT_SIZE, "the state lies in a shared slot");

struct shm_link {
	struct link link;
	struct shm_state *state;
	_Atomic uint64_t *own_end_state, *peer_end_state, *own_guards, *peer_guards;
	struct area_notice *own_notices, *peer_notices;
	struct exposure **exposure_by_guard; /* of this process's grants of private memory */
	size_t exposure_capacity;
	struct ring_writer *record_writer;
	struct ring_reader *record_reader;
	/* The size that shm_reserve has lent, until shm_commit; else 0. */
	_Atomic size_t reserved;
	int passed_fd; /* a memfd that came on the socket, kept for shm_attach */
	/* The process_epoch of the process that called serve(), or 0. */
	_Atomic uint32_t serving_epoch;
	struct service_watch socket_watch;
	struct service_timer idle_timer;
	uint64_t last_seen_at;           /* the sum of the writers' positions at the timer's last look */
	atomic_bool is_idle_with_unread; /* so the timer is a long one; relaxed, since writers take a lock */
	_Atomic uint64_t reader_idle_at; /* see shm_mark_reader_idle */
	struct shared_slot state_slot;
	struct segment segment;
};

static inline struct shm_link *shm_of(struct link *link)
{
	return container_of(link, struct shm_link, link);
}

static inline bool shm_has_two_lanes(const struct shm_link *shm)
{
	return shm->link.lanes == (LANE_BYTES | LANE_RECORDS);
}

/* shm_link.c */

/* Reads pending doorbell bytes from the socket. False if there were none. */
bool shm_take_doorbells(struct shm_link *shm);

/* reclaim.c: a ring gives its pages back after a whole period with no write. */

void shm_check_idle(struct service_timer *timer);
void shm_start_idle_timer(struct shm_link *shm);

/* Call after a write: makes sure that the idle timer runs, with its short period. */
static inline void shm_mark_written(struct shm_link *shm, const struct ring_writer *writer)
{
	if (unlikely(!service_timer_is_running(&shm->idle_timer) ||
	             atomic_load_explicit(&shm->is_idle_with_unread, memory_order_relaxed)) &&
	    ring_position(&writer->position) != writer->given_back_at)
		shm_start_idle_timer(shm);
}

/* Records that the ring which this end reads may be about to go idle. Until the reader moves on, a poll checks the
 * control page first: reading the ring would fault in a page that the peer has given back. */
static inline void shm_mark_reader_idle(struct shm_link *shm)
{
	atomic_store_explicit(&shm->reader_idle_at, ring_position(&shm->state->reader.position), memory_order_relaxed);
}

/* records.c */

void *shm_reserve(struct link *link, size_t size);
void shm_commit(struct link *link, size_t size, bool urgent);
int shm_deliver(struct link *link, int limit);
int shm_serve(struct link *link);
void shm_set_final_value(struct link *link, uint64_t word);
uint64_t shm_peer_final_value(struct link *link);
void shm_serve_records(struct shm_link *shm);

/* grants.c: the target's side of direct access. */

enum { TOKEN_GUARD, TOKEN_GENERATION, TOKEN_PROBE_PAGE };

void shm_grant(struct link *link, struct memory *memory, struct grant *grant);
int shm_revoke(struct link *link, const struct grant *grant);
/* Forgets the grants that were never revoked, as the link closes. */
void shm_forget_grants(struct shm_link *shm);

/* direct.c: the initiator's side. */

void shm_attach(struct link *link, struct remote *remote);
void shm_detach(struct link *link, struct remote *remote);
int shm_access(struct link *link, struct remote *remote, struct access *access);

/* ending.c: how a link ends. */

/* The slow path of shm_ended: starts watching the socket, acts on the peer's end state, and returns the ended bits. */
unsigned shm_catch_up(struct shm_link *shm);
/* Checks the socket and the peer's end state, and ends the link if they say so. */
void shm_check_peer(struct shm_link *shm);
void shm_socket_event(struct service_watch *watch, uint32_t events);
/* As link_fail, and also resets the peer. */
int shm_fail(struct shm_link *shm, int error, const char *why);
int shm_fail_damaged(struct shm_link *shm);
void shm_shutdown(struct link *link);
/* Closes the socket, and tells the peer so through the shared memory. */
void shm_leave(struct shm_link *shm, bool reset);

/* The ended bits, brought up to date. */
static inline unsigned shm_ended(struct shm_link *shm)
{
	/* Relaxed for the peer's end state, which shm_catch_up reads again. Acquire for handled_end_state, paired with
	 * its release there. */
	if (unlikely(atomic_load_explicit(shm->peer_end_state, memory_order_relaxed) !=
	                     atomic_load_explicit(&shm->state->handled_end_state, memory_order_acquire) ||
	             !service_is_watching(&shm->socket_watch)))
		return shm_catch_up(shm);
	return link_ended(&shm->link);
}
