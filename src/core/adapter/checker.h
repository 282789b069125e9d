/* The checker, SHUNT_VERBS_CHECK: it finds misuse that hardware punishes only now and then. Call these under the
 * adapter's lock and only while adapter.is_checking, unless they say otherwise. */
#pragma once

#include "core/adapter/keys.h"

struct queue_pair;

/* A request's bytes as they were posted, and adapter.writes at that moment. */
struct posted_sum {
	uint64_t sum, writes;
};

struct pair_checks {
	struct posted_sum *sums; /* by position, as the send queue's entries */
	struct list in_held;
	uint32_t held_from; /* while it is held: the first request that must wait */
	bool has_reported_mtu;
};

/* Call once, as the library is loaded. */
void check_install(void);

/* Holds back the requests from requester.posted up to `end` until the program next polls or arms a queue, or for a
 * millisecond. Until then it cannot know that they are done, so any change to their buffers is a fault. */
void check_hold_requests(struct queue_pair *pair, uint32_t end);
/* May be called at any time. */
void check_release_held(void);
void check_hold_expired(struct service_timer *timer);
/* Whether the request at `next` may start. */
bool check_lets_start(struct queue_pair *pair);

/* Marks the region's pages, so that others which take their place can be told from them. */
void check_mark_region(struct keyed_region *region);
/* Call once the region's keys are no longer valid. */
void check_withdraw_region(const struct keyed_region *region);
/* False if the range is no longer mapped. */
bool check_region_is_unchanged(struct keyed_region *region, char *place, size_t size);

void check_path_mtu(struct queue_pair *pair, enum ibv_mtu peers);
void check_found_swapped_key(const struct keyed_region *region, bool is_remote);
/* Call when the program has taken an event that was raised for a completion which came before the queue was armed. */
void check_found_unpolled_queue(const struct ibv_cq *queue);
