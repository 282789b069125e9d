#include "base/sleep.h"

#include <linux/futex.h>

#include "base/clock.h"
#include "base/sys.h"

int sleep_on_word(_Atomic uint32_t *word, uint32_t value, uint64_t deadline)
{
	struct timespec at;
	int result = sys_wait(SYS_futex, word, FUTEX_WAIT_BITSET, value, timespec_or_null(deadline, &at), 0,
	                      FUTEX_BITSET_MATCH_ANY);
	return result == -EINTR || result == -ETIMEDOUT ? result : 0;
}

void wake_word(_Atomic uint32_t *word)
{
	sys(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

int sleep_until_readable(int fd, uint64_t deadline, int *socket_error)
{
	*socket_error = 0;
	if (deadline == NEVER) {
		char byte;
		int result = sys_wait(SYS_recvfrom, fd, &byte, 1, MSG_PEEK);
		if (result == -EINTR)
			return result;
		if (result != -EAGAIN) {
			*socket_error = result < 0 ? result : 0;
			return 0;
		}
		/* Someone made the descriptor non-blocking behind our back. */
	}
	struct pollfd one = { .fd = fd, .events = POLLIN };
	struct timespec left;
	int result = sys_wait(SYS_ppoll, &one, 1, timespec_or_null(time_until(deadline), &left));
	if (result == 0)
		return -ETIMEDOUT;
	return result == -EINTR ? result : 0;
}
