/* Hazard pointers: a thread says what it is using with a plain store, and whoever retires the thing waits for it.
 * Only for short uses that never sleep, one at a time. */
#pragma once

#include "base/barrier.h"
#include "base/bytes.h"
#include "base/process.h"
#include "base/sys.h"

struct hazard {
	_Alignas(FALSE_SHARING_RANGE) _Atomic(const void *) in_use;
	atomic_bool taken; /* by a living thread */
	struct hazard *next;
};

extern FAST_THREAD_LOCAL struct hazard *thread_hazard;
/* Until a thread has called this, hazard_begin fails in it. */
void hazard_register_thread(void);

static inline void hazard_end(void)
{
	/* Release, paired with the acquire in hazard_wait: our use is over before the thing is freed. */
	atomic_store_explicit(&thread_hazard->in_use, NULL, memory_order_release);
}

/* Then check that the thing is not retired. False if this thread must protect it some other way. */
static inline bool hazard_begin(const void *thing)
{
	struct hazard *hazard = thread_hazard;
	if (unlikely(!hazard || atomic_load_explicit(&hazard->in_use, memory_order_relaxed)))
		return false;
	atomic_store_explicit(&hazard->in_use, thing, memory_order_release); /* as in hazard_end, for the last use */
	barrier_light(); /* paired with the heavy one in hazard_wait: it sees this store, or we see the retirement */
	if (likely(barriers_are_split()))
		return true;
	hazard_end();
	return false;
}

/* After retiring a thing with a sequentially consistent store: returns when no other thread uses it. */
void hazard_wait(const void *thing);
