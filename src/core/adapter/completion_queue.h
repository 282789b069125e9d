/* Completion queues and completion channels. Queue pairs add completions, under the adapter's lock. */
#pragma once

#include "core/adapter/adapter.h"

struct completion {
	struct ibv_wc public;
	/* As on hardware, a send queue gets its slots back only when a later completion is polled. Polling this
	 * completion stores frees_up_to in *freed, unless `freed` is NULL. */
	uint32_t *freed, frees_up_to;
	bool is_solicited;
	/* When the program may see it, if SHUNT_VERBS_FAULTS delays completions; else when it came, if the queue has
	 * stamps. */
	uint64_t due;
};

struct completion_queue {
	union {
		struct ibv_cq public;
		struct ibv_cq_ex extended;
	};
	struct completion *entries;
	uint32_t mask, added, shown, taken; /* taken <= shown <= added; the program can poll up to `shown` */
	enum { ARMED_FOR_NOTHING, ARMED_FOR_SOLICITED, ARMED_FOR_ANY } armed;
	struct queued_event
		*queued_event; /* the channel's event, allocated on arming, which can report a lack of memory */
	uint32_t announced;    /* `shown` at the channel's last event */
	bool has_overflowed, has_stamps;
	uint32_t must_poll; /* a thread that armed it while it held a completion, until the next poll; or 0 */
	uint64_t latest_stamp;
	unsigned users;
	uint32_t comp_events_taken, events_taken;
	struct service_timer delay_timer;

	/* bypass.c */
	struct shared_lock lock;
	atomic_bool is_bypassing; /* changed under both this lock and the adapter's */
	unsigned bypassed_polls;
	struct list in_bypassing;
};

static inline struct completion_queue *completion_queue_of(struct ibv_cq *public)
{
	return container_of(public, struct completion_queue, public);
}

/* Appends a completion. If the queue is full, the completion is lost and its queue pair fails. */
void completion_add(struct ibv_cq *queue, const struct completion *completion);
/* Clears the pointers to `freed` in queued completions, when their send queue is reset or destroyed. */
void completions_disown(struct ibv_cq *queue, const uint32_t *freed);
/* Removes the completions of a queue pair that the program has reset, as hardware's providers do. */
void completions_purge(struct ibv_cq *queue, uint32_t pair_number);
/* Moves up to `room` completions to `out`, and returns how many. */
int completions_take(struct completion_queue *queue, int room, struct ibv_wc *out);

/* bypass.c */

/* Exact under either lock, which orders it, and else a hint. */
static inline bool completion_queue_is_bypassing(const struct completion_queue *queue)
{
	return atomic_load_explicit(&queue->is_bypassing, memory_order_relaxed);
}

void bypass_stop_now(struct completion_queue *queue);
/* Call before changing the table of keys. */
void bypass_stop_all(void);
/* Needs no lock. Returns the count of completions, or -EAGAIN if the queue must be polled under the adapter's lock. */
int bypass_poll(struct completion_queue *queue, int room, struct ibv_wc *out);

/* Call before using the queue's entries. */
static inline void bypass_stop(struct completion_queue *queue)
{
	if (unlikely(completion_queue_is_bypassing(queue)))
		bypass_stop_now(queue);
}
