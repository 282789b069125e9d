/* A fence split into a free half and a costly half, for protocols between this process's threads in which one side
 * runs millions of times for each time that the other does. A light and a heavy barrier pair as two sequentially
 * consistent fences would. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool barrier_can_split;

/* Asks the kernel, before any use, and best before the service thread starts: with two threads it takes milliseconds.
 * Not at load, since under a seccomp filter the call must first be tried. */
void barrier_set_up(void);
void barrier_set_up_once(void);

/* Where this is false, both sides must use ordinary atomic instructions instead. It can turn false at any time, so ask
 * after the light barrier. Relaxed: barrier_heavy waits out the stores of any thread that still saw it true. */
static inline bool barriers_are_split(void)
{
	return atomic_load_explicit(&barrier_can_split, memory_order_relaxed);
}

static inline void barrier_light(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

/* Takes a few microseconds. */
void barrier_heavy(void);

/* An acquire fence whose partner is a device. Arm's fence between processors need not cover one. */
static inline void barrier_after_device(void)
{
#if defined(__aarch64__)
	__asm__ volatile("dmb oshld" : : : "memory");
#else
	atomic_thread_fence(memory_order_acquire);
#endif
}

/* The same, and it also pairs with a light one in any other process whose barriers are split. It interrupts every
 * processor that is running such a process, and takes tens of microseconds, so it must be rare. */
void barrier_heavy_for_peers(void);
