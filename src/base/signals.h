/* Blocks all signals around a short piece of code, and restores errno after it. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>

struct blocked_signals {
	sigset_t mask; /* the mask to restore */
	int outer_errno;
};

static inline void signals_block(struct blocked_signals *signals)
{
	sigset_t all;
	sigfillset(&all);
	sigemptyset(&signals->mask);
	signals->outer_errno = errno;
	pthread_sigmask(SIG_BLOCK, &all, &signals->mask);
}

static inline void signals_restore(const struct blocked_signals *signals)
{
	errno = signals->outer_errno;
	pthread_sigmask(SIG_SETMASK, &signals->mask, NULL);
}
