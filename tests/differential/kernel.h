/* The kernel, reached by the instruction itself: a preload can stand in for libc's syscall(), but not for this. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct tcp_counts {
	uint64_t queued, received;
};

struct tcp_counts kernel_counts(int fd);
/* Waits until the peer has what was written, and a FIN could follow at once. A late ack may hold either back, even on
 * loopback. */
void kernel_flush(int fd);
/* Makes the last close a reset, so that thousands of scripts do not fill the port range with TIME_WAIT. */
void kernel_abort_at_close(int fd);

/* Sleeps while *word is `value`, for a time of less than a second, or without limit if that is 0. */
void kernel_sleep_on(_Atomic uint32_t *word, uint32_t value, long microseconds);
void kernel_store_and_wake(_Atomic uint32_t *word, uint32_t value);

/* For a failure of the tester itself. */
_Noreturn void give_up(const char *what);
