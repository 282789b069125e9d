/* One run in lock step: a call is over, or asleep, before the next begins.
 *
 * * On kernel TCP a wake-up is part of the call that causes it, so a thread that sleeps is blocked. Under a preload it
 * may only be slow. That run therefore follows a reference, the kernel's transcript: it waits for whatever returned
 * there. */
#pragma once

#include "transcript.h"

/* The proof that a fast path was taken. */
struct tally {
	uint64_t calls, bytes_read, bytes_read_from_tcp, writes, writes_past_tcp;
};

struct run {
	const char *preload;                /* or null */
	const struct transcript *reference; /* or null */
	int hang_timeout_ms;

	struct transcript transcript;
	struct tally tally;
	bool has_failed; /* its last line differs from the reference's, or tells of a hang or a crash */
	bool has_hung;   /* set for a crash too */

	struct tracker tracker;
	int step;
	bool is_over;
	bool awaits_replay; /* the step has given a socket to a reader that bypasses the preload */
};

/* Makes a call that must return. Gives null if it did not, or if the run is over. */
const struct outcome *run_call(struct run *run, int actor, struct order order);
/* Makes a call that may block. */
void run_start(struct run *run, int actor, struct order order);
/* For calls that overlap, and for those that never return. */
void run_order(struct run *run, int actor, struct order order);
const struct outcome *run_collect(struct run *run, int actor);
/* Adds a line for the actor's last order, or for no actor if that is NONE. */
void run_note(struct run *run, int actor, const char *text, bool went_well);
/* Collects the blocked calls that the last step released. It may have sent `signal` to the actor `signalled`. */
void run_collect_released(struct run *run, int signalled, int signal);
