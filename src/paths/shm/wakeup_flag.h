/* A wakeup flag: one word of a ring's shared memory, through which a sleeper asks the other end to wake it.
 *
 *   sleeper:  wakeup_request;  look again;  sleep
 *   waker:    publish;    wakeup_is_requested;  wakeup_deliver
 *
 * Each side has a sequentially consistent fence between its store and its load, so at least one sees the other.
 *
 * The waker's fence is most of the cost of a small write. So a busy reader may waive it, and whoever next sleeps
 * at that end then pays with a heavy barrier. tests/model/wakeup_flag.pml is the model. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/barrier.h"
#include "base/sys.h"

enum {
	WAKEUP_FUTEX = 1 << 0,    /* wake the futex at this word */
	WAKEUP_DOORBELL = 1 << 1, /* send a byte on the connection's socket */
	WAKEUP_FOR_ANY_EVENT = WAKEUP_FUTEX | WAKEUP_DOORBELL,
	WAKEUP_URGENT_DOORBELL = 1 << 2, /* the doorbell, but only for an urgent record or an end */
	WAKEUP_REQUESTS = 0x7f,
	WAKEUP_FENCE_WAIVED =
		1 << 7, /* an end that does not know of this ignores it, or clears it, and keeps its fence */
	/* The rest counts wakings of the futex. Otherwise a second sleeper could put back the very value that the first
	 * is about to sleep on, and hide a wake-up from it. */
	WAKEUP_COUNT_UNIT = 1 << 8,
};

/* Asks to be woken. Returns the value for a futex wait on the flag. */
static inline uint32_t wakeup_request(_Atomic uint32_t *wakeup_flag, uint32_t request)
{
	uint32_t value = atomic_fetch_or_explicit(wakeup_flag, request, memory_order_relaxed) | request;
	atomic_thread_fence(memory_order_seq_cst); /* paired with the fence in wakeup_is_requested */
	return value;
}

static inline bool wakeup_is_requested(_Atomic uint32_t *wakeup_flag, uint32_t requests)
{
	atomic_thread_fence(memory_order_seq_cst); /* paired with the fence in wakeup_request */
	return atomic_load_explicit(wakeup_flag, memory_order_relaxed) & requests;
}

/* As wakeup_is_requested with WAKEUP_FOR_ANY_EVENT, but with no fence while that is waived. Only for use in a process
 * whose barriers are split. */
static inline bool wakeup_is_requested_unless_waived(_Atomic uint32_t *wakeup_flag)
{
	barrier_light(); /* paired with the heavy barrier in wakeup_end_waiver */
	uint32_t value = atomic_load_explicit(wakeup_flag, memory_order_relaxed);
	return (value & (WAKEUP_FENCE_WAIVED | WAKEUP_FOR_ANY_EVENT)) != WAKEUP_FENCE_WAIVED &&
	       wakeup_is_requested(wakeup_flag, WAKEUP_FOR_ANY_EVENT);
}

/* Lets the waker leave out its fence. Does nothing if this process has waived another flag's fence lately, so that
 * heavy barriers stay rare. */
void wakeup_waive_fence(_Atomic uint32_t *wakeup_flag);
/* Withdraws any waiver. Call it between wakeup_request and the second check, on a flag whose fence may have been
 * waived. *enders, which starts as 0, counts this end's threads that are inside this function. */
void wakeup_end_waiver(_Atomic uint32_t *wakeup_flag, _Atomic uint32_t *enders);

/* Clears the requests and wakes the sleepers. With a negative `doorbell_fd`, only those that sleep on the futex. */
void wakeup_deliver(_Atomic uint32_t *wakeup_flag, int doorbell_fd);
/* Wakes this end's own futex sleepers, whatever the peer has written to the word. */
void wakeup_own_sleepers(_Atomic uint32_t *wakeup_flag);
