/* Counting instructions and system calls under callgrind, for test_costs.py. Only the calling thread's are counted. */
#pragma once

enum { MESSAGE_SIZE = 64 };

/* One call that test_costs.py knows by name. */
struct step {
	const char *name;
	void (*run)(void);
};

/* Runs each step `batch` times, one step after another, and all that many times over. After a warm-up, each batch is a
 * dump that is named for its step and size. */
void meter_steps(const struct step *steps, int count, int batch);
