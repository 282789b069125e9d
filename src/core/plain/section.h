/* The plain core's critical section, which guards its slow paths: the control lock, held with signal handlers deferred,
 * so that a handler can neither deadlock on the lock nor jump out of it. The service thread's callbacks are in a
 * critical section already. Lock order: enter it before taking an epoll set's lock. */
#pragma once

#include "base/deferral.h"
#include "base/process.h"

struct section {
	struct deferral deferral;
};

static inline void section_enter(struct section *section)
{
	deferral_begin(&section->deferral);
	control_lock();
}

static inline void section_leave(const struct section *section)
{
	control_unlock();
	deferral_end(&section->deferral);
}

/* Returns when whatever another thread was doing in a critical section is done. */
static inline void section_pass(void)
{
	struct section section;
	section_enter(&section);
	section_leave(&section);
}
