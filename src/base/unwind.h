/* Cleaning up after a call that never returns, because its thread is cancelled or a signal handler jumps out of it.
 * glibc runs these clean-ups in both cases, whereas pthread_cleanup_push would be left dangling by the jump. */
#pragma once

#include <pthread.h>

void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* Marks a function that has a struct unwind. glibc orders clean-ups by the struct's address, which must therefore be on
 * the real stack. */
#define HAS_UNWIND __attribute__((no_sanitize("address"), noinline))

struct unwind {
	struct _pthread_cleanup_buffer buffer;
};

static inline void unwind_begin(struct unwind *unwind, void (*clean_up)(void *), void *argument)
{
	_pthread_cleanup_push(&unwind->buffer, clean_up, argument);
}

/* Unregisters the clean-up, and runs it. */
static inline void unwind_end(struct unwind *unwind)
{
	_pthread_cleanup_pop(&unwind->buffer, 1);
}
