#include "support/clock.h"

#include "support/check.h"
#include "support/environment.h"

#include <time.h>

/* The kernel counts socket time-outs in ticks, which are at most this long. */
enum { TICK_MS = 10 };

int64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int ms)
{
	struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L };
	while (nanosleep(&left, &left) < 0)
		assert_int_equal(errno, EINTR);
}

void expect_moment_passed(int64_t start)
{
	assert_in_range(now_ms() - start, MOMENT_MS - TICK_MS, wait_limit_ms());
}

void pause_or_give_up(int64_t began, const char *condition, const char *file, int line)
{
	if (now_ms() - began > wait_limit_ms()) {
		print_error("never became true: %s\n", condition);
		_fail(file, line);
	}
	sleep_ms(1);
}
