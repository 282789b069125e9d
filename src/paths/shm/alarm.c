#include "paths/shm/alarm.h"

#include "base/sleep.h"
#include "base/sys.h"

void alarm_ring(_Atomic uint32_t *alarm, int bell_fd)
{
	/* Two steps rather than a compare-and-swap loop, which a peer could keep failing. The count comes second, so
	 * that it changes after every request that is cleared here. The clearing is sequentially consistent, paired
	 * with the fence in alarm_set: a request that comes too late for it sees what we published. */
	uint32_t requests = atomic_fetch_and(alarm, ~(uint32_t)ALARM_REQUESTS);
	if (requests & ALARM_FUTEX)
		alarm_wake_own(alarm);
	if (requests & (ALARM_BELL | ALARM_URGENT_BELL))
		sys_send(bell_fd, "", 1, 0);
}

void alarm_wake_own(_Atomic uint32_t *alarm)
{
	/* Paired with alarm_set: the sleeper either sees why we wake it, or sleeps on a value that this changes. */
	atomic_fetch_add(alarm, ALARM_COUNT_UNIT);
	wake_word(alarm);
}
