#include "costs/meter.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

/* The warm-up is long enough to bias every lock. */
enum { WARM_UP_CALLS = 4000, DUMPS = 12 };

static _Thread_local int64_t steady_ns; /* 0 outside a batch */

/* Replaces libc's clock_gettime. Within a batch each reading is a microsecond after the last, so that no count depends
 * on how fast callgrind runs. Callgrind hides the vDSO, so a real reading would also count as a system call. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!steady_ns || clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	steady_ns += 1000;
	*time = (struct timespec){ steady_ns / 1000000000, steady_ns % 1000000000 };
	return 0;
}

static void steady_the_clock(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	steady_ns = now.tv_sec * 1000000000 + now.tv_nsec;
}

static void run_batch(const struct step *step, int batch)
{
	for (int i = 0; i < batch; i++)
		step->run();
}

void meter_steps(const struct step *steps, int count, int batch)
{
	char label[64];
	for (int calls = 0; calls < WARM_UP_CALLS; calls += batch)
		for (int i = 0; i < count; i++)
			run_batch(&steps[i], batch);
	for (int dump = 0; dump < DUMPS; dump++)
		for (int i = 0; i < count; i++) {
			snprintf(label, sizeof label, "%s x%d", steps[i].name, batch);
			steady_the_clock();
			CALLGRIND_TOGGLE_COLLECT;
			run_batch(&steps[i], batch);
			CALLGRIND_TOGGLE_COLLECT;
			steady_ns = 0;
			CALLGRIND_DUMP_STATS_AT(label);
		}
}
