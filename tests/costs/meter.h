/* Counting instructions and system calls under callgrind, for test_costs.py. Only the calling thread's are counted. */
#pragma once

enum { MESSAGE_SIZE = 64 };

/* An operation to count. test_costs.py has a budget under its name. */
struct step {
	const char *name;
	void (*run)(void);
};

/* Runs each step `batch` times, one step after another, and repeats all that several times. After a warm-up, each batch
 * makes a callgrind dump that is labelled with the step's name and `batch`. */
void meter_steps(const struct step *steps, int count, int batch);
