/* Areas: runs of the program's pages that are shared in place, so that a peer's puts and gets are plain copies. This
 * file keeps their changes apart from the peers' accesses. core/in_place decides which pages to share, and when.
 *
 * One lock guards the areas and the exposures. It is taken after any object's or link's lock, and before a leaf.
 * Nothing calls malloc under it, since the program's allocator may be the caller. */
#pragma once

#include "base/list.h"
#include "base/pages.h"
#include "paths/shm/guard.h"
#include "paths/shm/remap.h"

static inline bool range_contains(struct page_range outer, struct page_range inner)
{
	return outer.begin <= inner.begin && inner.end <= outer.end;
}

static inline bool ranges_overlap(struct page_range a, struct page_range b)
{
	return a.begin < b.end && b.begin < a.end;
}

struct area {
	struct page_range range; /* empty for a free slot */
	struct remapped pages;
	bool is_unwanted; /* it is to end at the first chance, and no new grant may use it */
	uint64_t uses;    /* as guard_uses counts them */
	size_t claims;    /* for core/in_place */
};

/* One grant of private memory, as its target knows it. */
struct exposure {
	struct page_range range;
	_Atomic uint64_t *guard;
	uint32_t generation;
	struct area_notice *notices; /* the link's, by slot */
	const int *socket;           /* the link's, which hangs up when the peer dies */

	struct list node;
	uint32_t epoch;
	uint16_t uses_seen;
	uint64_t unshared_uses; /* those that went by the kernel */
};

/* These three take the lock themselves. exposure_begin gives the guard its generation; false means that it has not. */
bool exposure_begin(struct exposure *exposure);
/* Call before the guard's generation is cleared. */
void exposure_count_uses(struct exposure *exposure);
/* Call once no access is under way. */
void exposure_end(struct exposure *exposure);

/* Read without the lock. Only a thread that is the program's only one raises it. */
extern _Atomic unsigned area_count;
/* As process_epoch, but also changes in a child for which no fork handler runs. */
extern uint32_t areas_epoch;

/* False if this thread has the lock already, and so is in a signal handler or a fork handler. */
bool areas_lock(void);
void areas_unlock(void);
/* In a forked child: forgets every area and exposure, and frees the lock. */
void areas_forget(void);

/* The rest needs the lock. */

#define for_each_area(each) for (struct area * (each) = area_after(NULL); (each); (each) = area_after(each))
struct area *area_after(const struct area *previous);
/* Brings every count of uses up to date. Returns the exposure with the most unshared uses for its size, or NULL. */
struct exposure *exposures_review(void);

/* The next two change mappings, and need signals blocked. `is_alone` is as in paths/shm/remap.h. Neither waits longer
 * than some milliseconds for a peer. */

/* The caller must be alone. Shares pages that overlap no area, or returns NULL and sets *obstacle. */
struct area *area_begin(struct page_range range, const char **obstacle);
/* Makes the pages private and frees the slot, in which `uses` stays. False if they must stay shared for now. With
 * `is_pressing` it also waits for a peer that has lost its processor. */
bool area_end(struct area *area, bool is_alone, bool is_pressing);

/* The rest is for an area that could not be ended. */

/* Zeroes its pages in the range. */
void area_zero(const struct area *area, struct page_range range);
/* A forked child makes its own mappings of the area private, before any of the program's code runs there. Its parent
 * must not go on meanwhile, or the child would get later bytes. */
void area_before_fork(const struct area *area);
bool area_copy_in_child(const struct area *area);
void area_await_child(const struct area *area, uint64_t deadline);
