/* One word of shared memory through which a sleeper asks to be woken.
 *
 *   sleeper:  alarm_set;  look again;  sleep
 *   waker:    publish;    alarm_is_set;  alarm_ring
 *
 * Each side has a sequentially consistent fence between its store and its load, so at least one sees the other.
 * tests/model/alarm.pml is the model. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	ALARM_FUTEX = 1 << 0, /* wake the word itself */
	ALARM_BELL = 1 << 1,  /* send a byte on the connection's socket */
	ALARM_FOR_ANY_NEWS = ALARM_FUTEX | ALARM_BELL,
	ALARM_URGENT_BELL = 1 << 2, /* the bell, but only for an urgent record or an end */
	ALARM_REQUESTS = 0xff,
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

/* Clears the requests and serves them. */
void alarm_ring(_Atomic uint32_t *alarm, int bell_fd);
/* Wakes this end's own futex sleepers, whatever the peer has made of the word. */
void alarm_wake_own(_Atomic uint32_t *alarm);
