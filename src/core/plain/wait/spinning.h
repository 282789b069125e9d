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
	/* For waits that follow a wake-up of the peer, which then answers late. Spinning for that answer pays only if
	 * both ends then stay awake. */
	struct spin_history after_waking;
	bool has_woken_peer; /* since the last wait */
};
extern FAST_THREAD_LOCAL struct spinning thread_spinning;

/* Records that this thread has woken a peer, and how many nanoseconds that took. */
void spinning_note_waking(uint64_t duration);

struct wait_spin {
	struct spin spin;
	struct interruption since;
	uint64_t pays_until; /* a later success counts as a failure; 0 for no such limit */
};

/* Starts a spin. `since` is from interruption_begin at the start of the program's call. */
void wait_spin_begin(struct wait_spin *spin, struct interruption since, uint64_t deadline, unsigned stride);
/* Records that the spin found what it waited for. */
void wait_spin_paid(struct wait_spin *spin);

/* Whether this thread's next wait will sleep without spinning. */
static inline bool wait_spin_will_be_skipped(void)
{
	struct spinning *spinning = &thread_spinning;
	return spin_is_skipped(spinning->has_woken_peer ? &spinning->after_waking : &spinning->for_data);
}

static inline bool wait_spin_again(struct wait_spin *spin)
{
	return spin_again(&spin->spin) && !interruption_came(spin->since, false);
}

/* Whether a signal handler has interrupted a poll or epoll wait, as any does unless `mask` blocks its signal. The mask
 * may be NULL. */
bool wait_is_interrupted(struct interruption *since, const sigset_t *mask);
/* For a wait that has found nothing ready: lets in the signals that `mask` does not block. -EINTR if a handler ran. */
int wait_apply_mask(const sigset_t *mask);
