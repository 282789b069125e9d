/* One word of shared memory through which a sleeper asks to be woken.
 *
 *   sleeper:  alarm_set;  look again;  sleep
 *   waker:    publish;    alarm_is_set;  alarm_ring
 *
 * Each side has a sequentially consistent fence between its store and its load, so at least one sees the other.
 *
 * The waker's fence is most of the cost of a small write. So a busy reader may waive it, and whoever next sleeps
 * at that end then pays with a heavy barrier. tests/model/alarm.pml is the model. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/barrier.h"
#include "base/sys.h"

enum {
	ALARM_FUTEX = 1 << 0, /* wake the word itself */
	ALARM_BELL = 1 << 1,  /* send a byte on the connection's socket */
	ALARM_FOR_ANY_NEWS = ALARM_FUTEX | ALARM_BELL,
	ALARM_URGENT_BELL = 1 << 2, /* the bell, but only for an urgent record or an end */
	ALARM_REQUESTS = 0x7f,
	ALARM_FENCE_WAIVED =
		1 << 7, /* an end that does not know of this ignores it, or clears it, and keeps its fence */
	/* The rest counts wakings of the futex. Otherwise a second sleeper could put back the very value that the first
	 * is about to sleep on, and hide a ring from it. */
	ALARM_COUNT_UNIT = 1 << 8,
};

/* Returns the value to sleep on. */
static inline uint32_t alarm_set(_Atomic uint32_t *alarm, uint32_t request)
{
	uint32_t value = atomic_fetch_or_explicit(alarm, request, memory_order_relaxed) | request;
	atomic_thread_fence(memory_order_seq_cst); /* paired with the fence in alarm_is_set */
	return value;
}

static inline bool alarm_is_set(_Atomic uint32_t *alarm, uint32_t requests)
{
	atomic_thread_fence(memory_order_seq_cst); /* paired with the fence in alarm_set */
	return atomic_load_explicit(alarm, memory_order_relaxed) & requests;
}

/* As alarm_is_set for any news, in a process whose barriers are split. */
static inline bool alarm_is_set_unless_waived(_Atomic uint32_t *alarm)
{
	barrier_light(); /* paired with the heavy one in alarm_end_waiver */
	uint32_t value = atomic_load_explicit(alarm, memory_order_relaxed);
	return (value & (ALARM_FENCE_WAIVED | ALARM_FOR_ANY_NEWS)) != ALARM_FENCE_WAIVED &&
	       alarm_is_set(alarm, ALARM_FOR_ANY_NEWS);
}

/* Does nothing if this process has waived another lately, so that heavy barriers stay rare. */
void alarm_waive_fence(_Atomic uint32_t *alarm);
/* Between alarm_set and the second look, on an alarm that may have been waived. *enders, which starts as 0, counts
 * those at this end who are in here. */
void alarm_end_waiver(_Atomic uint32_t *alarm, _Atomic uint32_t *enders);

/* Clears the requests and serves them. A negative `bell_fd` rings no bell. */
void alarm_ring(_Atomic uint32_t *alarm, int bell_fd);
/* Wakes this end's own futex sleepers, whatever the peer has made of the word. */
void alarm_wake_own(_Atomic uint32_t *alarm);
