/* Keeps the program's signal handlers from running in a short piece of code, and restores errno after it.
 *
 * Linux gives a signal that is sent to a process to its main thread, and programs count on that: the main thread waits
 * in `pause` while others work. Blocking signals would upset the choice. A main thread that blocks them is passed over,
 * and any thread that unblocks them takes the signals for which another has just been woken. So in a program with
 * threads the mask is left alone until a signal really comes. The handler's wrapper (base/handlers.h) then blocks
 * signals, and queues that one again for the same thread.
 *
 * A system call that waits may therefore fail with EINTR in a deferral. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/signals.h"

struct deferral {
	struct blocked_signals signals; /* its mask is set only if has_blocked */
	bool has_blocked;
};

/* Deferrals nest. */
void deferral_begin(struct deferral *deferral);
void deferral_end(const struct deferral *deferral);
/* The signal mask that the thread had when the deferral began. It lasts as long as `deferral`. */
const sigset_t *deferral_outer_mask(struct deferral *deferral);

/* Call before the program makes a thread. Until then deferrals block signals, which also holds back those that would
 * kill or stop the process. */
void deferral_note_thread(void);
/* Has every later deferral block signals, for the sake of a handler that cannot be postponed. */
void deferral_always_block(void);
/* For the wrapper at address `wrapper`. Returns true if the handler must not run now; the signal then comes again when
 * the thread's outermost deferral ends. */
bool deferral_postpones(int signal, siginfo_t *info, ucontext_t *interrupted, uintptr_t wrapper);
