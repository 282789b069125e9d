#include "base/interruption.h"

#include <ucontext.h>

#include "base/handlers.h"

FAST_THREAD_LOCAL struct handler_counts thread_handlers;

/* Makes the system call in `words`, its number first, unless *count differs from `expected`: then -EINTR. A handler
 * that interrupts it from the check up to the call sends it back to the check, which changes no register of the call's.
 * That covers a call that the kernel restarts, since it does so by stepping back to the instruction. */
#define HIDDEN __attribute__((visibility("hidden")))
HIDDEN long sys_call_if_unchanged(const _Atomic uint32_t *count, uint32_t expected, const long *words);
HIDDEN extern const char sys_call_check[], sys_call_made[];

_Static_assert(EINTR == 4, "as the assembly has it");

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define CHECK_AND_CALL                                                                                                 \
	"push %rbx\n"                                                                                                  \
	".cfi_adjust_cfa_offset 8\n"                                                                                   \
	".cfi_rel_offset %rbx, 0\n"                                                                                    \
	"push %r12\n"                                                                                                  \
	".cfi_adjust_cfa_offset 8\n"                                                                                   \
	".cfi_rel_offset %r12, 0\n"                                                                                    \
	"mov %rdi, %rbx\n"                                                                                             \
	"mov %esi, %r12d\n"                                                                                            \
	"mov (%rdx), %rax\n"                                                                                           \
	"mov 8(%rdx), %rdi\n"                                                                                          \
	"mov 16(%rdx), %rsi\n"                                                                                         \
	"mov 32(%rdx), %r10\n"                                                                                         \
	"mov 40(%rdx), %r8\n"                                                                                          \
	"mov 48(%rdx), %r9\n"                                                                                          \
	"mov 24(%rdx), %rdx\n"                                                                                         \
	"sys_call_check:\n"                                                                                            \
	"cmp %r12d, (%rbx)\n"                                                                                          \
	"jne 2f\n"                                                                                                     \
	"syscall\n"                                                                                                    \
	"sys_call_made:\n"                                                                                             \
	"1: .cfi_remember_state\n"                                                                                     \
	"pop %r12\n"                                                                                                   \
	".cfi_adjust_cfa_offset -8\n"                                                                                  \
	".cfi_restore %r12\n"                                                                                          \
	"pop %rbx\n"                                                                                                   \
	".cfi_adjust_cfa_offset -8\n"                                                                                  \
	".cfi_restore %rbx\n"                                                                                          \
	"ret\n"                                                                                                        \
	".cfi_restore_state\n"                                                                                         \
	"2: mov $-4, %rax\n"                                                                                           \
	"jmp 1b\n"
#else
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#define CHECK_AND_CALL                                                                                                 \
	"mov x9, x0\n"                                                                                                 \
	"mov w10, w1\n"                                                                                                \
	"mov x11, x2\n"                                                                                                \
	"ldp x8, x0, [x11]\n"                                                                                          \
	"ldp x1, x2, [x11, 16]\n"                                                                                      \
	"ldp x3, x4, [x11, 32]\n"                                                                                      \
	"ldr x5, [x11, 48]\n"                                                                                          \
	"sys_call_check:\n"                                                                                            \
	"ldr w11, [x9]\n"                                                                                              \
	"cmp w11, w10\n"                                                                                               \
	"b.ne 1f\n"                                                                                                    \
	"svc 0\n"                                                                                                      \
	"sys_call_made:\n"                                                                                             \
	"ret\n"                                                                                                        \
	"1: mov x0, -4\n"                                                                                              \
	"ret\n"
#endif

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl sys_call_if_unchanged, sys_call_check, sys_call_made\n"
        ".hidden sys_call_if_unchanged, sys_call_check, sys_call_made\n"
        ".type sys_call_if_unchanged, %function\n"
        "sys_call_if_unchanged:\n"
        ".cfi_startproc\n" CHECK_AND_CALL ".cfi_endproc\n"
        ".size sys_call_if_unchanged, . - sys_call_if_unchanged\n"
        ".popsection\n");

long sys_call_interruptible(struct interruption since, bool restarts, long number, long a, long b, long c, long d,
                            long e, long f)
{
	const long words[] = { number, a, b, c, d, e, f };
	int before;
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &before); // NOLINT(cert-pos47-c): as glibc does
	long result = restarts ? sys_call_if_unchanged(&thread_handlers.without_restart, since.without_restart, words)
	                       : sys_call_if_unchanged(&thread_handlers.all, since.all, words);
	pthread_setcanceltype(before, NULL);
	return result;
}

UNINSTRUMENTED void interruption_count(int signal, bool restarts, ucontext_t *interrupted)
{
	atomic_store_explicit(&thread_handlers.last_signal, signal, memory_order_relaxed);
	atomic_fetch_add_explicit(&thread_handlers.all, 1, memory_order_relaxed);
	if (!restarts)
		atomic_fetch_add_explicit(&thread_handlers.without_restart, 1, memory_order_relaxed);
	uintptr_t at = interrupted ? (uintptr_t)PROGRAM_COUNTER(interrupted) : 0;
	if (at >= (uintptr_t)sys_call_check && at < (uintptr_t)sys_call_made)
		PROGRAM_COUNTER(interrupted) = (__typeof__(PROGRAM_COUNTER(interrupted)))(uintptr_t)sys_call_check;
}
