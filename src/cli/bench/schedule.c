#include "cli/bench/schedule.h"

#include <sched.h>

/* A timer fires late, and the delay would count against the transport. So the last part of a wait spins. */
#define AWAKE_BEFORE_NS UINT64_C(300000)
/* The last round trip ends after its due time, so no run reaches the whole rate. */
#define KEPT_FROM_SHARE 0.95

uint64_t schedule_due_ns(const struct meter *meter, uint64_t index)
{
	uint64_t intervals = index + 1;
	return meter->start_ns + intervals / meter->rate * NS_PER_S + intervals % meter->rate * NS_PER_S / meter->rate;
}

uint64_t schedule_slack_ns(uint64_t now, uint64_t due_ns)
{
	return due_ns > now + AWAKE_BEFORE_NS ? due_ns - now - AWAKE_BEFORE_NS : 0;
}

static void pass_time(const struct benchmark *benchmark, uint64_t now, uint64_t due_ns)
{
	uint64_t sleep_ns = benchmark_blocks(benchmark) ? schedule_slack_ns(now, due_ns) : 0;
	struct timespec span = { .tv_sec = (time_t)(sleep_ns / NS_PER_S), .tv_nsec = (long)(sleep_ns % NS_PER_S) };
	if (sleep_ns)
		nanosleep(&span, NULL);
	else if (placement_shares_cpu(&benchmark->placement))
		sched_yield();
}

int schedule_advance(struct trial *trial, uint64_t index)
{
	struct meter *meter = &trial->meter;
	uint64_t now = now_ns();
	if (meter->due_ns)
		histogram_add(&meter->round_trips, now - meter->due_ns);
	meter->due_ns = schedule_due_ns(meter, index);
	for (; now < meter->due_ns; now = now_ns()) {
		if (stop_signal)
			return fail("interrupted");
		pass_time(trial->benchmark, now, meter->due_ns);
	}
	return 0;
}

bool schedule_was_kept(uint64_t rate, uint64_t round_trips, uint64_t elapsed_ns)
{
	return (double)round_trips * 1e9 >= KEPT_FROM_SHARE * (double)rate * (double)elapsed_ns;
}
