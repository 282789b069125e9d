/* Steering the compiler on the fast paths. */
#pragma once

/* For a function of a fast path with a caller or two. With link-time optimisation this reaches across files. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For a function whose inlining would cost a fast caller its registers. */
#define OUT_OF_LINE __attribute__((noinline))
/* For code that even a short connection that stays on TCP runs. The kernel's work pushes such code out of the caches
 * between any two calls, so it is kept together on a few pages. */
#define HOT __attribute__((hot))

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define HAS_THREAD_SANITIZER
#endif
#endif
