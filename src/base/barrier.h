/* Asymmetric memory barriers, on membarrier(2): a fence split into a free half (light) and a costly half (heavy). The
 * biased lock, hazard pointers and wakeup flags use them, since there one side runs millions of times for each run of
 * the other. A light and a heavy barrier pair as two sequentially consistent fences would. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

extern atomic_bool barrier_can_split;
/* Two counts that rise once barriers are no longer split. The first rises at each fork too. A biased lock compares one
 * of them with its bias, and so needs no other check. */
extern _Atomic uint32_t shared_bias_generation, private_bias_generation;

/* Registers the process for membarrier. Call it before any barrier, and if possible before the service thread starts:
 * with two threads it takes milliseconds. It is not done at load, since under a seccomp filter the call must first be
 * tried. */
void barrier_set_up(void);
void barrier_set_up_once(void);

/* Whether membarrier is usable. If not, both sides must use ordinary atomic instructions instead. It can turn false at
 * any time, so ask after the light barrier. Relaxed: barrier_heavy waits out the stores of any thread that still saw it
 * true. */
static inline bool barriers_are_split(void)
{
	return atomic_load_explicit(&barrier_can_split, memory_order_relaxed);
}

static inline void barrier_light(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

/* Pairs with barrier_light in this process's other threads. Takes a few microseconds. */
void barrier_heavy(void);

/* An acquire fence whose partner is a device. Arm's fence between processors need not cover a device's writes. */
static inline void barrier_after_device(void)
{
#if defined(__aarch64__)
	__asm__ volatile("dmb oshld" : : : "memory");
#else
	atomic_thread_fence(memory_order_acquire);
#endif
}

/* As barrier_heavy, but also pairs with a light barrier in any other process whose barriers are split. It interrupts
 * every processor that is running such a process, and takes tens of microseconds, so it must be rare. */
void barrier_heavy_for_peers(void);
