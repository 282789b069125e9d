/* Time and time-outs in tests. */
#pragma once

#include <stdint.h>

/* Long enough to show that a wait really waits. No case needs anything to finish within it. */
enum { MOMENT_MS = 50 };

int64_t now_ms(void);
void sleep_ms(int ms);
/* Checks that a call which began at `start`, with a time-out of MOMENT_MS, did not return early. */
void expect_moment_passed(int64_t start);

/* Polls a condition until it is true. Fails the case after wait_limit_ms(). */
#define eventually(condition)                                                                                          \
	for (int64_t began = now_ms(); !(condition);)                                                                  \
	pause_or_give_up(began, #condition, __FILE__, __LINE__)

void pause_or_give_up(int64_t began, const char *condition, const char *file, int line);
