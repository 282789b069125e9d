/* Events that affect all of a process's connections at once: fork, exec, exit, and giving up shared memory. The face's
 * entry points are in core/plain/api.h; these declarations are for the rest of the plain core. */
#pragma once

#include <stdatomic.h>

#include "base/fallback_reason.h"
#include "base/sandbox.h"

/* Nothing is tracked any more, and calls go to libc untouched. */
extern atomic_bool plain_is_off;
/* While this is not 0, no session begins. */
extern _Atomic unsigned plain_halts;

/* Whether the program has installed a filter that may allow only the exact system calls that the program makes. Every
 * socket has left the table by then, but epoll sets stay there, and what is done for them must make no system call. */
static inline bool plain_may_make_no_call(void)
{
	return plain_is_off && sandbox_is_known_to_forbid_essentials();
}

/* Leaves every session, and then ends the service thread unless another face needs it. Unread bytes stay readable. */
void plain_withdraw(enum fallback_reason why);
/* Leaves every session, and nothing more. Unlike plain_withdraw, this is safe in a vfork child. */
void plain_leave_all(void);
