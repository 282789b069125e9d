/* Adaptive spinning: a wait spins before it sleeps, unless spins at that place have lately failed.
 *
 *   for (spin_begin(&spin, &history, deadline, stride); spin_again(&spin);)
 *           if (ready()) { spin_succeeded(&spin); ... }
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What earlier waits in one place have shown. Starts as zeros. Races between threads only blur the estimate. */
struct spin_history {
	_Atomic uint16_t penalty; /* how many successful spins would make up for the failed ones */
	_Atomic uint16_t waits_to_skip;
};

struct spin {
	struct spin_history *history;
	uint64_t until; /* 0 once over */
	unsigned stride, countdown;
};

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#else
	__asm__ volatile("isb");
#endif
}

/* Starts a spin that ends after SHUNT_SPIN or at `deadline`. The clock is read once in `stride` rounds. */
void spin_begin(struct spin *spin, struct spin_history *history, uint64_t deadline, unsigned stride);
/* As spin_begin, for at most `duration` rather than SHUNT_SPIN. */
void spin_begin_for(struct spin *spin, struct spin_history *history, uint64_t duration, uint64_t deadline,
                    unsigned stride);
bool spin_check_clock(struct spin *spin);

/* False once the spin is over, and the caller should sleep. */
static inline bool spin_again(struct spin *spin)
{
	return --spin->countdown > 0 || spin_check_clock(spin);
}

/* Whether the next wait at this place will go straight to sleep. */
static inline bool spin_is_skipped(const struct spin_history *history)
{
	return atomic_load_explicit(&history->waits_to_skip, memory_order_relaxed) > 0;
}

/* Records a spin that failed. spin_again calls this itself when the time runs out. */
void spin_history_fail(struct spin_history *history);

static inline void spin_history_succeed(struct spin_history *history)
{
	uint16_t penalty = atomic_load_explicit(&history->penalty, memory_order_relaxed);
	if (penalty)
		atomic_store_explicit(&history->penalty, (uint16_t)(penalty - 1), memory_order_relaxed);
}

static inline void spin_succeeded(struct spin *spin)
{
	spin_history_succeed(spin->history);
}

/* One round of waiting for a thread that is never slow and wakes nobody: spins, then yields, then sleeps briefly. */
void spin_back_off(unsigned round);
