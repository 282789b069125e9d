/* What happens to all of a process's connections at once. */
#pragma once

#include <stdatomic.h>

#include "base/sandbox.h"

/* Nothing is tracked any more, and calls go to libc untouched. */
extern atomic_bool plain_is_off;
/* While this is not 0, no session begins. */
extern _Atomic unsigned plain_halts;

/* Whether the program has installed a filter that may allow only its very calls. Every socket has left the table by
 * then, but epoll sets stay there, and what is done for them must make no system call. */
static inline bool plain_may_make_no_call(void)
{
	return plain_is_off && sandbox_is_known_to_be_tight();
}

/* Leaves every session, and then ends the service thread unless another face needs it. Unread bytes stay readable. */
void plain_withdraw(void);
/* Only the leaving, which a vfork child may do too. */
void plain_leave_all(void);
