/* Steering the compiler on the fast paths. */
#pragma once

/* For a function of a fast path with a caller or two. With link-time optimisation this reaches across files. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For one that would crowd the registers of a fast caller. */
#define OUT_OF_LINE __attribute__((noinline))
/* For what even a short connection that stays on TCP runs. The kernel's work pushes it out of the caches between any
 * two calls, so it is kept together on a few pages. */
#define HOT __attribute__((hot))
