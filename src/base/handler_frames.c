#include "base/handler_frames.h"

#include "base/handlers.h"
#include "base/process.h"
#include "base/readable.h"

enum { DEPTH_MAX = 4 }; /* handlers nested deeper share the last slot */

/* The thread's running handlers, outermost first. A handler may interrupt any change here, and puts back what it found
 * when it returns. */
static FAST_THREAD_LOCAL volatile struct {
	unsigned depth;
	struct handler_frame frames[DEPTH_MAX];
} running;

static UNINSTRUMENTED unsigned slot_at(unsigned depth)
{
	return depth < DEPTH_MAX ? depth : DEPTH_MAX - 1;
}

UNINSTRUMENTED void handler_frame_enter(struct handler_entry *entry, const ucontext_t *context)
{
	uintptr_t top = (uintptr_t)entry, other_stack = context ? (uintptr_t)context->uc_stack.ss_sp : 0;
	bool is_on_other_stack = context && top - other_stack < context->uc_stack.ss_size;
	entry->canary = ~top;
	entry->outer_depth = running.depth;
	unsigned slot = slot_at(entry->outer_depth);
	entry->displaced.top = running.frames[slot].top;
	entry->displaced.bottom = running.frames[slot].bottom;
	running.frames[slot].top = top;
	running.frames[slot].bottom = is_on_other_stack ? other_stack : 0;
	running.depth = slot + 1;
}

UNINSTRUMENTED void handler_frame_leave(const struct handler_entry *entry)
{
	unsigned slot = slot_at(entry->outer_depth);
	running.depth = entry->outer_depth;
	running.frames[slot].top = entry->displaced.top;
	running.frames[slot].bottom = entry->displaced.bottom;
}

static bool innermost_holds(uintptr_t stack_pointer)
{
	unsigned slot = running.depth - 1;
	return stack_pointer >= running.frames[slot].bottom && stack_pointer < running.frames[slot].top;
}

/* glibc keeps the stack pointer of a jmp_buf combined with a secret by exclusive or, and on x86-64 then rotated. */
#if defined(__x86_64__)
#define READ_STACK_POINTER "mov %%rsp, %0"
static uintptr_t mangled_stack_pointer(const struct __jmp_buf_tag *buffer)
{
	uintptr_t word = (uintptr_t)buffer->__jmpbuf[6];
	return word >> 17 | word << 47;
}
#else
#define READ_STACK_POINTER "mov %0, sp"
static uintptr_t mangled_stack_pointer(const struct __jmp_buf_tag *buffer)
{
	return buffer->__jmpbuf[13];
}
#endif

/* The stack pointer saved in `target`. glibc's secret is recovered from a jmp_buf whose stack pointer we know. */
static UNINSTRUMENTED OUT_OF_LINE uintptr_t stack_pointer_of(const struct __jmp_buf_tag *target)
{
	jmp_buf own;
	uintptr_t here;
	(void)_setjmp(own);
	__asm__ volatile(READ_STACK_POINTER : "=r"(here) : : "memory");
	return mangled_stack_pointer(target) ^ mangled_stack_pointer(own) ^ here;
}

void handler_frames_leave_for(const struct __jmp_buf_tag *target)
{
	if (likely(running.depth == 0))
		return;
	uintptr_t landing = stack_pointer_of(target);
	while (running.depth > 0 && !innermost_holds(landing))
		running.depth--;
}

/* Whether the handler_entry at `top` is intact. It may be on a coroutine's stack that has since been unmapped. */
static UNINSTRUMENTED OUT_OF_LINE bool has_canary(uintptr_t top)
{
	const struct handler_entry *entry = (const struct handler_entry *)top;
	return memory_is_readable(entry, sizeof *entry) && entry->canary == ~top;
}

bool handler_frame_is_live(void)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	while (running.depth > 0 && !(innermost_holds(here) && has_canary(running.frames[running.depth - 1].top)))
		running.depth--;
	return running.depth > 0;
}
