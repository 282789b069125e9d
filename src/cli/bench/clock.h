/* Clock readings and deadlines, in nanoseconds, for shunt bench and shunt doctor. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* The stall limit: how long one end waits for the other without progress before it fails. */
enum { STALL_LIMIT_S = 10, STALL_LIMIT_MS = STALL_LIMIT_S * 1000 };

static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t deadline_after(int ms)
{
	return now_ns() + (uint64_t)ms * NS_PER_MS;
}
