/* The slow path's one lock: the control lock, with every signal blocked, so that a handler can neither deadlock on it
 * nor jump out of it. The service thread's callbacks are in a section already. It comes before an epoll set's lock. */
#pragma once

#include <errno.h>
#include <signal.h>

#include "base/process.h"

struct section {
	sigset_t mask; /* as it was outside */
	int outer_errno;
};

/* Enough for a leaf lock. */
static inline void signals_hold(struct section *section)
{
	sigset_t all;
	sigfillset(&all);
	sigemptyset(&section->mask);
	section->outer_errno = errno;
	pthread_sigmask(SIG_BLOCK, &all, &section->mask);
}

static inline void signals_release(const struct section *section)
{
	errno = section->outer_errno;
	pthread_sigmask(SIG_SETMASK, &section->mask, NULL);
}

static inline void section_enter(struct section *section)
{
	signals_hold(section);
	control_lock();
}

static inline void section_leave(const struct section *section)
{
	control_unlock();
	signals_release(section);
}

/* Returns when whatever another thread was doing in a section is done. */
static inline void section_pass(void)
{
	struct section section;
	section_enter(&section);
	section_leave(&section);
}
