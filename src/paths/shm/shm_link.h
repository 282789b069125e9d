/* Shared by the files of the shm path. */
#pragma once

#include "base/service.h"
#include "paths/shm/shm.h"

/* Shared with forked children, so that any of them can carry on where another stopped. */
struct shm_state {
	struct link_status status;
	_Atomic uint64_t heard; /* the peer's `said`, as last acted on */
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock write_lock;
	struct ring_writer writer;
	uint64_t given_back_at; /* the writer's position then */
	_Alignas(FALSE_SHARING_RANGE) struct shared_lock read_lock;
	struct ring_reader reader;
};

struct shm_link {
	struct link link;
	struct shm_state *state;
	_Atomic uint64_t *own_said, *peer_said;
	struct service_watch socket_watch;
	struct service_timer rest_timer;
	uint64_t last_seen_at; /* the writer's position at the timer's last look */
	struct segment segment;
};

static inline struct shm_link *shm_of(struct link *link)
{
	return container_of(link, struct shm_link, link);
}

/* ending.c: how a link ends. */

unsigned shm_catch_up(struct shm_link *shm);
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
