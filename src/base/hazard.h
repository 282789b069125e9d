/* Hazard pointers, which protect the cores' handles on the fast path: a thread publishes the object that it is using
 * with a plain store, and whoever retires the object waits for that use to end. Only for short uses that never sleep,
 * and one object at a time in each thread. */
#pragma once

#include "base/barrier.h"
#include "base/bytes.h"
#include "base/process.h"
#include "base/sys.h"

struct hazard {
	_Alignas(FALSE_SHARING_RANGE) _Atomic(const void *) in_use;
	atomic_bool taken; /* the record belongs to a living thread */
	struct hazard *next;
};

extern FAST_THREAD_LOCAL struct hazard *thread_hazard;
/* Gives the calling thread a hazard record. Until then, hazard_begin fails in that thread. */
void hazard_register_thread(void);

static inline void hazard_end(void)
{
	/* Release, paired with the acquire in hazard_wait: our use is over before the object is freed. */
	atomic_store_explicit(&thread_hazard->in_use, NULL, memory_order_release);
}

/* Publishes a use of `object`; the caller must then check that it is not retired. False if the caller must protect the
 * object by other means. */
static inline bool hazard_begin(const void *object)
{
	struct hazard *hazard = thread_hazard;
	if (unlikely(!hazard || atomic_load_explicit(&hazard->in_use, memory_order_relaxed)))
		return false;
	atomic_store_explicit(&hazard->in_use, object, memory_order_release); /* as in hazard_end, for the last use */
	/* Paired with the heavy barrier in hazard_wait: it sees this store, or we see the retirement. */
	barrier_light();
	if (likely(barriers_are_split()))
		return true;
	hazard_end();
	return false;
}

/* Waits until no other thread uses `object`. First retire the object with a sequentially consistent store. */
void hazard_wait(const void *object);
