#include "paths/shm/wakeup_flag.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/sleep.h"

#define TIME_BETWEEN_WAIVERS (10 * MILLISECOND)

/* Whether a doorbell failed for lack of kernel memory. TCP gives EAGAIN both for that and for a full socket. */
static bool lacks_memory(int doorbell_fd, ssize_t result)
{
	int queued = 0;
	if (result == -EAGAIN)
		return sys(SYS_ioctl, doorbell_fd, SIOCOUTQ, &queued) == 0 && queued == 0;
	return result == -ENOBUFS || result == -ENOMEM;
}

/* Nothing else will wake the sleeper, so this waits for the kernel to find memory, as a page fault would. */
static void ring_doorbell(int doorbell_fd)
{
	const struct timespec interval = { .tv_nsec = MILLISECOND };
	while (lacks_memory(doorbell_fd, sys_send(doorbell_fd, "", 1, 0)))
		sys(SYS_nanosleep, &interval);
}

OUT_OF_LINE void wakeup_deliver(_Atomic uint32_t *wakeup_flag, int doorbell_fd)
{
	/* Two steps rather than a compare-and-swap loop, which a peer could keep failing. The count comes second, so
	 * that it changes after every request that is cleared here. The clearing is sequentially consistent, paired
	 * with the fence in wakeup_request: a request that comes too late for it sees what we published. */
	uint32_t requests = atomic_fetch_and(wakeup_flag, ~(uint32_t)WAKEUP_REQUESTS);
	if (requests & WAKEUP_FUTEX)
		wakeup_own_sleepers(wakeup_flag);
	if ((requests & (WAKEUP_DOORBELL | WAKEUP_URGENT_DOORBELL)) && doorbell_fd >= 0)
		ring_doorbell(doorbell_fd);
}

void wakeup_own_sleepers(_Atomic uint32_t *wakeup_flag)
{
	/* Paired with wakeup_request: the sleeper either sees why we wake it, or sleeps on a value that this changes.
	 */
	atomic_fetch_add(wakeup_flag, WAKEUP_COUNT_UNIT);
	wake_word(wakeup_flag);
}

void wakeup_waive_fence(_Atomic uint32_t *wakeup_flag)
{
	static _Atomic uint64_t next_at;
	/* All relaxed: a sleeper's request is in the same word, so a waker that sees the waiver sees any earlier one.
	 */
	if ((atomic_load_explicit(wakeup_flag, memory_order_relaxed) & WAKEUP_FENCE_WAIVED) || !barriers_are_split())
		return;
	uint64_t now = clock_now();
	if (now < atomic_load_explicit(&next_at, memory_order_relaxed))
		return;
	atomic_store_explicit(&next_at, now + TIME_BETWEEN_WAIVERS, memory_order_relaxed);
	atomic_fetch_or_explicit(wakeup_flag, WAKEUP_FENCE_WAIVED, memory_order_relaxed);
}

/* Sequentially consistent, and paired with itself: a second sleeper that finds the waiver gone finds the first still
 * counted, or else the first's barrier is over. */
void wakeup_end_waiver(_Atomic uint32_t *wakeup_flag, _Atomic uint32_t *enders)
{
	if (*wakeup_flag & WAKEUP_FENCE_WAIVED) {
		++*enders;
		*wakeup_flag &= ~(uint32_t)WAKEUP_FENCE_WAIVED;
		barrier_heavy_for_peers(); /* paired with the light barrier in wakeup_is_requested_unless_waived */
		--*enders;
	} else if (*enders) {
		barrier_heavy_for_peers();
	}
}
