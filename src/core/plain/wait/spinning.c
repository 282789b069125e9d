#include "core/plain/wait/spinning.h"

#include "base/clock.h"
#include "base/settings.h"

FAST_THREAD_LOCAL struct spinning thread_spinning;

/* 20 µs of the default 50, which is about what a request and its answer cost on TCP. */
static uint64_t paying_time(void)
{
	return settings()->spin_ns / 5 * 2;
}

void wait_spin_begin(struct wait_spin *spin, struct interruption since, uint64_t deadline, unsigned stride)
{
	struct spinning *spinning = &thread_spinning;
	bool is_long = spinning->has_woken_peer;
	uint64_t duration = is_long ? settings()->spin_ns : paying_time();
	spinning->has_woken_peer = false;
	spin_begin_for(&spin->spin, is_long ? &spinning->after_waking : &spinning->for_data, duration, deadline,
	               stride);
	spin->since = since;
	spin->pays_until = is_long && spin->spin.until ? spin->spin.until - (duration - paying_time()) : 0;
}

void wait_spin_paid(struct wait_spin *spin)
{
	if (spin->pays_until && clock_now() > spin->pays_until) {
		spin_habit_fail(spin->spin.habit);
		return;
	}
	spin_paid(&spin->spin);
	/* Both ends are awake, which is what the long spins were for. */
	if (!spin->pays_until)
		spin_habit_repay(&thread_spinning.after_waking);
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
