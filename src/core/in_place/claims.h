/* Sharing registered memory in place, for the cores that register it. A put or get by a peer of the same user is then a
 * plain copy rather than a system call. docs/internals/sharing-in-place.md explains when pages are shared. */
#pragma once

#include "base/process.h"
#include "base/sys.h"
#include "paths/shm/areas.h"

/* One registration that gives peers rights. Starts as zeros. */
struct page_claim {
	struct page_range range;
	struct list node;
	uint32_t epoch; /* areas_epoch while it is listed */
};

/* Call these two with no lock held but, at most, the control lock. Begin a claim before any grant of the memory, and
 * end it after the last has been revoked. */
void claim_begin(struct page_claim *claim, const void *base, size_t size);
void claim_end(struct page_claim *claim);

extern FAST_THREAD_LOCAL int calls_until_review;
void claims_review(void);

/* As claims_count_call, for a leaf function: if this is true, its caller must call that. */
static inline bool claims_review_is_due(void)
{
	return --calls_until_review < 0;
}

/* Call from the program's frequent calls. Only its own thread can change a mapping, so this is when memory that peers
 * have used much gets shared. */
static inline void claims_count_call(void)
{
	if (unlikely(claims_review_is_due()))
		claims_review();
}
