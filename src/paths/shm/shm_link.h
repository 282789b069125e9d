/* Shared by the files of the shm path. */
#pragma once

#include "base/own_fd.h"
#include "base/service.h"
#include "base/shared_slot.h"
#include "paths/shm/shm.h"

/* Shared with forked children, so that any of them can carry on where another stopped. */
struct shm_state {
	struct link_status status;
	_Atomic uint64_t heard; /* the peer's `said`, as last acted on */
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock write_lock;
	struct ring_writer writer;
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock read_lock;
	struct ring_reader reader;
	/* `writer` and `reader` are the link's only lane, or its bytes. These are the records beside bytes. */
	struct ring_writer second_writer;
	struct shared_lock record_lock;
	struct ring_reader second_reader;
	atomic_bool peer_let_go; /* of the socket, in every process */
	uint64_t generations;
	uint64_t taken_guards[GUARDS / 64]; /* a bit for each */
};
_Static_assert(sizeof(struct shm_state) <= SHARED_SLOT_SIZE, "it lies in a slot");

struct shm_link {
	struct link link;
	struct shm_state *state;
	_Atomic uint64_t *own_said, *peer_said, *own_guards, *peer_guards;
	struct ring_writer *record_writer;
	struct ring_reader *record_reader;
	_Atomic size_t reserved;
	int passed_fd; /* came with the bells, and waits for shm_attach */
	_Atomic uint32_t serving_epoch;
	struct service_watch socket_watch;
	struct service_timer rest_timer;
	uint64_t last_seen_at;         /* the sum of the writers' positions at the timer's last look */
	atomic_bool rests_with_unread; /* and so its timer is a long one; relaxed, since writers take a lock */
	_Atomic uint64_t lull_at;      /* see shm_note_lull */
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

/* False if there were none. */
bool shm_take_doorbells(struct shm_link *shm);

/* rest.c: a ring gives its pages back after a whole period at rest. */

void shm_check_for_rest(struct service_timer *timer);
void shm_start_rest_timer(struct shm_link *shm);

static inline void shm_note_use(struct shm_link *shm, const struct ring_writer *writer)
{
	if (unlikely(!service_timer_is_running(&shm->rest_timer) ||
	             atomic_load_explicit(&shm->rests_with_unread, memory_order_relaxed)) &&
	    ring_position(&writer->position) != writer->given_back_at)
		shm_start_rest_timer(shm);
}

/* The ring that this end reads may be about to rest. Until the reader moves on, a poll asks the control page first: a
 * look at the ring would bring back a page that the peer has given up. */
static inline void shm_note_lull(struct shm_link *shm)
{
	atomic_store_explicit(&shm->lull_at, ring_position(&shm->state->reader.position), memory_order_relaxed);
}

/* records.c */

void *shm_reserve(struct link *link, size_t size);
void shm_commit(struct link *link, size_t size, bool urgent);
int shm_deliver(struct link *link, int limit);
int shm_serve(struct link *link);
void shm_set_last_word(struct link *link, uint64_t word);
uint64_t shm_peer_last_word(struct link *link);
void shm_serve_records(struct shm_link *shm);

/* direct.c */

void shm_grant(struct link *link, struct memory *memory, struct grant *grant);
int shm_revoke(struct link *link, const struct grant *grant);
void shm_attach(struct link *link, struct remote *remote);
void shm_detach(struct link *link, struct remote *remote);
int shm_access(struct link *link, struct remote *remote, struct access *access);

/* ending.c: how a link ends. */

unsigned shm_catch_up(struct shm_link *shm);
void shm_look_at_peer(struct shm_link *shm);
void shm_socket_event(struct service_watch *watch, uint32_t events);
int shm_fail(struct shm_link *shm, int error, const char *why);
int shm_fail_damaged(struct shm_link *shm);
void shm_shutdown(struct link *link);
/* Closes the socket. */
void shm_leave(struct shm_link *shm, bool reset);

/* The ended bits, brought up to date. */
static inline unsigned shm_ended(struct shm_link *shm)
{
	/* Relaxed for `said`, which shm_catch_up reads again. Acquire for `heard`, paired with its release there. */
	if (unlikely(atomic_load_explicit(shm->peer_said, memory_order_relaxed) !=
	                     atomic_load_explicit(&shm->state->heard, memory_order_acquire) ||
	             !service_is_watching(&shm->socket_watch)))
		return shm_catch_up(shm);
	return link_ended(&shm->link);
}
