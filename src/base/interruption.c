#include "base/interruption.h"

FAST_THREAD_LOCAL struct handler_counts thread_handlers;

long sys_call_interruptible(struct interruption since, bool restarts, long number, long a, long b, long c, long d,
                            long e, long f)
{
	return interruption_came(since, restarts) ? -EINTR : sys_call_cancellable(number, a, b, c, d, e, f);
}

/* A handler runs with its signal blocked, but so do some threads all their lives. */
bool thread_may_be_in_handler(const sigset_t *mask)
{
	struct sigaction action;
	for (int number = 1; number < NSIG; number++)
		if (sigismember(mask, number) == 1 && sigaction(number, NULL, &action) == 0 &&
		    action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
			return true;
	return false;
}
