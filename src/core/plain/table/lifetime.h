/* What happens to all of a process's connections at once. */
#pragma once

#include <stdatomic.h>

/* Nothing is tracked any more, and calls go to libc untouched. */
extern atomic_bool plain_is_off;
/* While this is not 0, no session begins. */
extern _Atomic unsigned plain_halts;

/* Leaves every session, and then ends the service thread unless another face needs it. Unread bytes stay readable. */
void plain_withdraw(void);
/* Only the leaving, which a vfork child may do too. */
void plain_leave_all(void);
