/* How a thread's waits for plain sockets spin: only where that costs less CPU than a sleep on TCP would, and only until
 * a signal handler has run.
 *
 *   for (wait_spin_begin(&spin, ...); wait_spin_again(&spin);)
 *           if (ready()) { wait_spin_paid(&spin); ... }
 */
#pragma once

#include "base/interruption.h"
#include "base/spin.h"

/* Whether a spin pays depends on the cores and the load more than on the connection, so this is kept for each thread.
 */
struct spinning {
	struct spin_history for_data, for_room;
	/* A peer that had to be woken answers late. Waiting for that is only worth it if both ends then stay awake. */
	struct spin_history after_waking;
	bool has_woken_peer; /* since the last wait */
};
extern FAST_THREAD_LOCAL struct spinning thread_spinning;

/* After waking a peer, which took this long. */
void spinning_note_waking(uint64_t duration);

struct wait_spin {
	struct spin spin;
	struct interruption since;
	uint64_t pays_until; /* 0 if it pays whenever it succeeds */
};

/* `since` is from the start of the call. */
void wait_spin_begin(struct wait_spin *spin, struct interruption since, uint64_t deadline, unsigned stride);
void wait_spin_paid(struct wait_spin *spin);

static inline bool wait_spin_again(struct wait_spin *spin)
{
	return spin_again(&spin->spin) && !interruption_came(spin->since, false);
}

/* For poll and epoll, which any handler interrupts unless their `mask` blocks its signal. The mask may be NULL. */
bool wait_is_interrupted(struct interruption *since, const sigset_t *mask);
/* For a wait that has found nothing ready: lets in the signals that `mask` does not block. -EINTR if a handler ran. */
int wait_apply_mask(const sigset_t *mask);
