#include "support/exposed.h"

#include "support/check.h"
#include "support/clock.h"
#include "support/environment.h"

#include <sched.h>
#include <stdatomic.h>

/* The bytes are volatile so that no loop becomes a call to libc, which the sanitizer would see. */
#define UNSEEN __attribute__((no_sanitize("thread"), noinline))

UNSEEN void copy_exposed(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)to)[i] = ((const volatile uint8_t *)from)[i];
}

UNSEEN void fill_exposed(void *memory, uint8_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)memory)[i] = value;
}

/* Checks from the end, where a write that is still under way would show first as missing bytes. */
UNSEEN void expect_filled(const void *memory, uint8_t value, size_t size)
{
	for (size_t i = size; i-- > 0;) {
		uint8_t found = ((const volatile uint8_t *)memory)[i];
		if (found != value)
			fail_msg("byte %zu of %zu is %#x, not %#x", i, size, found, value);
	}
}

UNSEEN void await_byte(const void *byte, uint8_t value)
{
	enum { LOOKS_PER_YIELD = 4096 };
	int64_t deadline = now_ms() + wait_limit_ms();
	for (unsigned looks = 1; *(const volatile uint8_t *)byte != value; looks++) {
		if (looks % LOOKS_PER_YIELD)
			continue;
		if (now_ms() > deadline)
			fail_msg("the byte never became %#x", value);
		sched_yield();
	}
	/* Paired with the release before the writer's last byte. */
	atomic_thread_fence(memory_order_acquire);
}
