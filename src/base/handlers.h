/* The wrappers that the preload installs in place of the program's signal handlers. They count handlers for
 * base/interruption.h, and postpone them for base/deferral.h.
 *
 * Each wrapper is bound permanently to one handler with one choice of flags. So the kernel's table stays the only
 * record of which handler is installed, and wrapping needs no lock and no system call, even with many threads or in a
 * vfork child. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* A sanitizer installs handlers before instrumented code can run, and takes signals while its own code does. */
#ifdef __has_attribute
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNINSTRUMENTED __attribute__((disable_sanitizer_instrumentation, no_sanitize("address", "undefined")))
#endif
#endif
#ifndef UNINSTRUMENTED
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

/* The fields of a sigaction that wrapping changes. */
struct disposition {
	uintptr_t handler;
	unsigned long flags;
};

/* As the kernel's rt_sigaction takes it, on both x86-64 and AArch64. */
struct kernel_action {
	struct disposition disposition;
	uintptr_t restorer;
	uint64_t mask;
};

/* Returns the disposition to give the kernel for the one that the program wants. Once the wrappers have run out, a new
 * handler is returned unwrapped. */
struct disposition handler_wrap(struct disposition wanted);
/* Call after a sigaction that succeeded: rewrites `old` from the kernel's view (a wrapper) to the program's. Either
 * pointer may be NULL. */
void handler_exchanged(int signal, const struct disposition *wanted, struct disposition *old);
/* Whether the signal has a handler that was installed without libc. This makes a system call. */
bool handler_is_unwrapped(int signal);

/* For the wrappers, in interruption.c: counts a handler that is about to run. */
void interruption_count(int signal, bool restarts, ucontext_t *interrupted);
