/* Monotonic time in nanoseconds, and deadlines on it. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
/* "No limit", both as a deadline and as a duration. */
#define NEVER UINT64_MAX
/* A deadline that is never reached, but that counts as a time-out where NEVER would mean that there is none. */
#define FAR_FUTURE (NEVER / 4)

static inline uint64_t clock_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t deadline_after(uint64_t duration)
{
	return duration >= NEVER / 2 ? NEVER : clock_now() + duration;
}

static inline uint64_t time_until(uint64_t deadline)
{
	if (deadline == NEVER)
		return NEVER;
	uint64_t now = clock_now();
	return deadline > now ? deadline - now : 0;
}

/* Fills in and returns `out`; or returns NULL for NEVER, as system calls take "no limit". */
static inline struct timespec *timespec_or_null(uint64_t nanoseconds, struct timespec *out)
{
	*out = (struct timespec){ .tv_sec = (time_t)(nanoseconds / SECOND), .tv_nsec = (long)(nanoseconds % SECOND) };
	return nanoseconds == NEVER ? NULL : out;
}

/* A time-out for epoll: rounded up, so that the wait never ends early; -1 for no limit. */
static inline int milliseconds_in(uint64_t duration)
{
	if (duration == NEVER)
		return -1;
	uint64_t count = duration / MILLISECOND + (duration % MILLISECOND != 0);
	return count > INT_MAX ? INT_MAX : (int)count;
}

static inline int milliseconds_until(uint64_t deadline)
{
	return milliseconds_in(time_until(deadline));
}

static inline uint64_t duration_of_milliseconds(int milliseconds)
{
	return milliseconds < 0 ? NEVER : (uint64_t)milliseconds * MILLISECOND;
}

/* Converts the fields of a timeval, which must not be negative. Centuries become NEVER. */
static inline uint64_t duration_of(time_t seconds, long microseconds)
{
	if (seconds > UINT32_MAX || (uint64_t)microseconds > UINT32_MAX * MILLISECOND)
		return NEVER;
	return (uint64_t)seconds * SECOND + (uint64_t)microseconds * MICROSECOND;
}

static inline uint64_t duration_of_timespec(const struct timespec *time)
{
	return time->tv_sec > UINT32_MAX ? NEVER : (uint64_t)time->tv_sec * SECOND + (uint64_t)time->tv_nsec;
}

static inline struct timeval timeval_of(uint64_t duration)
{
	return (struct timeval){ (time_t)(duration / SECOND), (suseconds_t)(duration % SECOND / MICROSECOND) };
}
