/* Steering the compiler on the fast paths. */
#pragma once

/* For a function of a fast path with a caller or two. With link-time optimisation this reaches across files. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For one that would crowd the registers of a fast caller. */
#define OUT_OF_LINE __attribute__((noinline))
