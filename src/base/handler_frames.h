/* Tracks which wrapped signal handlers a thread is inside, for base/handlers.c and the preload's longjmp.
 *
 * A handler need not return. The preload sees a longjmp, whose target says which handlers it leaves. It does not see an
 * exception or setcontext: those show only once the thread is found above the handler's frame, or has written over it.
 * Nothing is linked into libc's list of clean-ups, where such an exit would leave a dangling entry. */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Code inside the handler has its stack pointer in [bottom, top). */
struct handler_frame {
	uintptr_t top, bottom;
};

/* The record of one running handler. It must be on the real stack, just above the handler's frames. */
struct handler_entry {
	volatile uintptr_t canary; /* the complement of its own address */
	unsigned outer_depth;
	struct handler_frame displaced;
};

/* Call these before and after the handler. `context` is the handler's third argument. */
void handler_frame_enter(struct handler_entry *entry, const ucontext_t *context);
void handler_frame_leave(const struct handler_entry *entry);
/* Call before a longjmp: forgets the handlers that a jump to `target` leaves. */
void handler_frames_leave_for(const struct __jmp_buf_tag *target);
/* Whether the calling thread is inside a wrapped handler. */
bool handler_frame_is_live(void);
