/* Completion queues, and the channels on which they announce themselves. */
#pragma once

#include "core/adapter/adapter.h"

struct completion {
	struct ibv_wc public;
	/* As on hardware, a send queue gets its slots back only when a later completion is polled. */
	uint32_t *freed, frees_up_to;
	bool is_solicited;
	uint64_t due; /* where completions are delayed */
};

struct completion_queue {
	union {
		struct ibv_cq public;
		struct ibv_cq_ex extended;
	};
	struct completion *entries;
	uint32_t mask, added, shown, taken;
	enum { ARMED_FOR_NOTHING, ARMED_FOR_SOLICITED, ARMED_FOR_ANY } armed;
	struct notice *notice; /* made on arming, which can report a lack of memory where a completion cannot */
	bool has_overflowed;
	unsigned users;
	uint32_t notices_taken, events_taken;
	struct service_timer delay_timer;
};

static inline struct completion_queue *completion_queue_of(struct ibv_cq *public)
{
	return container_of(public, struct completion_queue, public);
}

void completion_add(struct ibv_cq *queue, const struct completion *completion);
/* For a send queue that is reset or destroyed. */
void completions_disown(struct ibv_cq *queue, const uint32_t *freed);
