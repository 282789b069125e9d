/* Spinning before a sleep, for as long as it pays.
 *
 *   for (spin_begin(&spin, &habit, deadline, stride); spin_again(&spin);)
 *           if (ready()) { spin_succeeded(&spin); ... }
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What earlier waits in one place have shown. Starts as zeros. Races between threads only blur the estimate. */
struct spin_history {
	_Atomic uint16_t debt; /* in spins that must pay to make up for those that did not */
	_Atomic uint16_t waits_to_skip;
};

struct spin {
	struct spin_history *habit;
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

/* The clock is read once in `stride` rounds. */
void spin_begin(struct spin *spin, struct spin_history *habit, uint64_t deadline, unsigned stride);
/* The same, for at most `duration` rather than SHUNT_SPIN. */
void spin_begin_for(struct spin *spin, struct spin_history *habit, uint64_t duration, uint64_t deadline,
                    unsigned stride);
bool spin_check_clock(struct spin *spin);

static inline bool spin_again(struct spin *spin)
{
	return --spin->countdown > 0 || spin_check_clock(spin);
}

/* A spin that runs out calls the first itself. */
void spin_history_fail(struct spin_history *habit);

static inline void spin_history_repay(struct spin_history *habit)
{
	uint16_t debt = atomic_load_explicit(&habit->debt, memory_order_relaxed);
	if (debt)
		atomic_store_explicit(&habit->debt, (uint16_t)(debt - 1), memory_order_relaxed);
}

static inline void spin_succeeded(struct spin *spin)
{
	spin_history_repay(spin->habit);
}

/* For waiting on a thread that is never long, and wakes nobody: spins, then yields, then naps. */
void spin_back_off(unsigned round);
