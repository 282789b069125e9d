#include "core/plain/wait/spinning.h"

#include "base/clock.h"
#include "base/settings.h"

FAST_THREAD_LOCAL struct spinning thread_spinning;

/* TCP_WORK is what a request and its answer cost on TCP, apart from the two wake-ups. Each wake-up costs the sleeper
 * about as much as the waker. WAKING_MAX is the most that a waker is taken to spend. */
#define TCP_WORK (12 * MICROSECOND)
#define WAKING_MAX (25 * MICROSECOND)

/* A moving average of the time to wake a peer, which differs tenfold between bare metal and a virtual machine. Races
 * only blur it. */
static _Atomic uint32_t waking_time;

void spinning_note_waking(uint64_t duration)
{
	uint32_t average = atomic_load_explicit(&waking_time, memory_order_relaxed);
	uint32_t sample = (uint32_t)(duration < WAKING_MAX ? duration : WAKING_MAX);
	atomic_store_explicit(&waking_time, average ? average - average / 8 + sample / 8 : sample,
	                      memory_order_relaxed);
	thread_spinning.has_woken_peer = true;
}

/* How long a spin may last. A longer spin would cost more than TCP does. A user who raises SHUNT_SPIN has asked for
 * that. */
static uint64_t paying_time(void)
{
	uint64_t most = settings()->spin_ns;
	uint64_t paying = TCP_WORK + 4 * (uint64_t)atomic_load_explicit(&waking_time, memory_order_relaxed);
	return most > SPIN_DEFAULT_US * MICROSECOND || paying > most ? most : paying;
}

void wait_spin_begin(struct wait_spin *spin, struct interruption since, uint64_t deadline, unsigned stride)
{
	struct spinning *spinning = &thread_spinning;
	bool is_long = spinning->has_woken_peer;
	uint64_t paying = paying_time(), duration = is_long ? settings()->spin_ns : paying;
	spinning->has_woken_peer = false;
	spin_begin_for(&spin->spin, is_long ? &spinning->after_waking : &spinning->for_data, duration, deadline,
	               stride);
	spin->since = since;
	spin->pays_until = is_long && spin->spin.until ? spin->spin.until - (duration - paying) : 0;
}

void wait_spin_paid(struct wait_spin *spin)
{
	if (spin->pays_until && clock_now() > spin->pays_until) {
		spin_history_fail(spin->spin.history);
		return;
	}
	spin_succeeded(&spin->spin);
	/* Both ends are awake, which is what the long spins were for. */
	if (!spin->pays_until)
		spin_history_succeed(&thread_spinning.after_waking);
}

bool wait_is_interrupted(struct interruption *since, const sigset_t *mask)
{
	if (likely(!interruption_came(*since, false)))
		return false;
	/* The kernel would have held that signal back until the call returned. It counts as one that came before. */
	if (!mask || sigismember(mask, thread_handlers.last_signal) != 1)
		return true;
	*since = interruption_begin();
	return false;
}

int wait_apply_mask(const sigset_t *mask)
{
	return mask && sys(SYS_ppoll, NULL, 0, &(struct timespec){ 0 }, mask, KERNEL_SIGSET_SIZE) == -EINTR ? -EINTR
	                                                                                                    : 0;
}
