/* What happens to all of a process's connections at once. */
#pragma once

#include <stdatomic.h>

/* Nothing is tracked any more, and calls go to libc untouched. */
extern atomic_bool plain_is_off;

/* Ends every session, and then the service thread unless another face needs it. */
void plain_withdraw(void);
