/* Tells ThreadSanitizer about shunt's own locks, in a program that is built with it. It cannot see their atomic
 * instructions, since shunt is not built with it, but it does see shunt's calls of malloc and memcpy. shared_lock.c
 * and deferral.c call these. */
#pragma once

#include <stdbool.h>

#include "base/inlining.h"

#define FROM_SANITIZER __attribute__((weak, visibility("default")))
FROM_SANITIZER void __tsan_init(void);
FROM_SANITIZER void __tsan_acquire(void *address);
FROM_SANITIZER void __tsan_release(void *address);
FROM_SANITIZER void AnnotateIgnoreWritesBegin(const char *file, int line);
FROM_SANITIZER void AnnotateIgnoreWritesEnd(const char *file, int line);

/* Whether its runtime is in the process at all, whatever was built with it. */
static inline bool has_race_detector_runtime(void)
{
	return __tsan_init;
}

/* False where shunt itself is built with it, so that it checks the locks rather than trusts them. */
static inline bool has_race_detector(void)
{
#ifdef HAS_THREAD_SANITIZER
	return false;
#else
	return __tsan_acquire && AnnotateIgnoreWritesBegin; /* Go's race detector has only the first */
#endif
}

/* What is copied under the lock is ignored, reads too: a device's accesses to memory are no thread's. */
static inline void race_detector_enter(void *lock)
{
	if (has_race_detector()) {
		__tsan_acquire(lock);
		AnnotateIgnoreWritesBegin("", 0);
	}
}

static inline void race_detector_leave(void *lock)
{
	if (has_race_detector()) {
		AnnotateIgnoreWritesEnd("", 0);
		__tsan_release(lock);
	}
}
