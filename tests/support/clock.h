#pragma once

#include <stdint.h>

/* Long enough to show that a wait really waits. No case needs anything to finish within it. */
enum { MOMENT_MS = 50 };

int64_t now_ms(void);
void sleep_ms(int ms);
/* The call that began at start, with a time-out of MOMENT_MS, did not give up early. */
void expect_moment_passed(int64_t start);

/* Waits for a condition that nothing announces, and fails if patience runs out. */
#define eventually(condition)                                                                                          \
	for (int64_t began = now_ms(); !(condition);)                                                                  \
	pause_or_give_up(began, #condition, __FILE__, __LINE__)

void pause_or_give_up(int64_t began, const char *condition, const char *file, int line);
