/* Sleeps that end as a blocked socket call does: with no deadline they restart after a handler that has SA_RESTART;
 * with a deadline, any handler ends them. All are cancellation points. They return 0 (perhaps spuriously), -EINTR, or
 * -ETIMEDOUT at the deadline. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Sleeps while *word holds `value`. The word may be in memory shared with other processes. */
int sleep_on_word(_Atomic uint32_t *word, uint32_t value, uint64_t deadline);
void wake_word(_Atomic uint32_t *word);

/* Sleeps until a socket in blocking mode has something to read, an end or an error. The kernel hands a pending error
 * to whichever call meets it, so it is passed on in *socket_error (else 0). */
int sleep_until_readable(int fd, uint64_t deadline, int *socket_error);
