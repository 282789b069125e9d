#include "paths/shm/alarm.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/sleep.h"

#define TIME_BETWEEN_WAIVERS (10 * MILLISECOND)

/* TCP says the same of a lack of memory as of a full socket. */
static bool lacks_memory(int bell_fd, ssize_t result)
{
	int queued = 0;
	if (result == -EAGAIN)
		return sys(SYS_ioctl, bell_fd, SIOCOUTQ, &queued) == 0 && queued == 0;
	return result == -ENOBUFS || result == -ENOMEM;
}

/* Nothing else will wake the sleeper, so this waits for the kernel to find memory, as a page fault would. */
static void ring_bell(int bell_fd)
{
	const struct timespec nap = { .tv_nsec = MILLISECOND };
	while (lacks_memory(bell_fd, sys_send(bell_fd, "", 1, 0)))
		sys(SYS_nanosleep, &nap);
}

OUT_OF_LINE void alarm_ring(_Atomic uint32_t *alarm, int bell_fd)
{
	/* Two steps rather than a compare-and-swap loop, which a peer could keep failing. The count comes second, so
	 * that it changes after every request that is cleared here. The clearing is sequentially consistent, paired
	 * with the fence in alarm_set: a request that comes too late for it sees what we published. */
	uint32_t requests = atomic_fetch_and(alarm, ~(uint32_t)ALARM_REQUESTS);
	if (requests & ALARM_FUTEX)
		alarm_wake_own(alarm);
	if ((requests & (ALARM_BELL | ALARM_URGENT_BELL)) && bell_fd >= 0)
		ring_bell(bell_fd);
}

void alarm_wake_own(_Atomic uint32_t *alarm)
{
	/* Paired with alarm_set: the sleeper either sees why we wake it, or sleeps on a value that this changes. */
	atomic_fetch_add(alarm, ALARM_COUNT_UNIT);
	wake_word(alarm);
}

void alarm_waive_fence(_Atomic uint32_t *alarm)
{
	static _Atomic uint64_t next_at;
	/* All relaxed: a sleeper's request is in the same word, so a waker that sees the waiver sees any earlier one.
	 */
	if ((atomic_load_explicit(alarm, memory_order_relaxed) & ALARM_FENCE_WAIVED) || !barriers_are_split())
		return;
	uint64_t now = clock_now();
	if (now < atomic_load_explicit(&next_at, memory_order_relaxed))
		return;
	atomic_store_explicit(&next_at, now + TIME_BETWEEN_WAIVERS, memory_order_relaxed);
	atomic_fetch_or_explicit(alarm, ALARM_FENCE_WAIVED, memory_order_relaxed);
}

/* Sequentially consistent, and paired with itself: a second sleeper that finds the waiver gone finds the first still
 * counted, or else that one's barrier is over. */
void alarm_end_waiver(_Atomic uint32_t *alarm, _Atomic uint32_t *enders)
{
	if (*alarm & ALARM_FENCE_WAIVED) {
		++*enders;
		*alarm &= ~(uint32_t)ALARM_FENCE_WAIVED;
		barrier_heavy_for_peers(); /* paired with the light one in alarm_is_set_unless_waived */
		--*enders;
	} else if (*enders) {
		barrier_heavy_for_peers();
	}
}
