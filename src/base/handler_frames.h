/* Which wrapped signal handlers a thread is inside.
 *
 * A handler need not return. A longjmp is announced, and its target says which handlers it leaves. An exception or
 * setcontext is not, and shows only once the thread is seen above the handler's frame or has written over it. Nothing
 * is linked into libc's list of clean-ups, where such an exit would leave it dangling. */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Code inside the handler has its stack pointer in [bottom, top). */
struct handler_frame {
	uintptr_t top, bottom;
};

/* It must be on the real stack, just above the handler's frames. */
struct handler_entry {
	volatile uintptr_t seal; /* the complement of its own address */
	unsigned outer_depth;
	struct handler_frame displaced;
};

/* `context` is the handler's third argument. */
void handler_frame_enter(struct handler_entry *entry, const ucontext_t *context);
void handler_frame_leave(const struct handler_entry *entry);
/* Before a longjmp. */
void handler_frames_leave_for(const struct __jmp_buf_tag *target);
bool handler_frame_is_live(void);
