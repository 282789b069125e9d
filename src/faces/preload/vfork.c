/* vfork's child returns through its parent's stack, so whatever stands in for it must leave no frame there. */
#include "faces/preload/face.h"

void *prepare_for_vfork(void)
{
	before_clone(CLONE_VM | CLONE_VFORK);
	return next_function(LIBC_vfork);
}

/* Each starts with the mark that lets a protected process call it indirectly. */
#if defined(__x86_64__)
#define PREPARE_AND_JUMP                                                                                               \
	"endbr64\n"                                                                                                    \
	"push %rax\n"                                                                                                  \
	".cfi_adjust_cfa_offset 8\n"                                                                                   \
	"call prepare_for_vfork\n"                                                                                     \
	"pop %rcx\n"                                                                                                   \
	".cfi_adjust_cfa_offset -8\n"                                                                                  \
	"jmp *%rax\n"
#else
#define PREPARE_AND_JUMP                                                                                               \
	"hint 34\n"                                                                                                    \
	"str x30, [sp, -16]!\n"                                                                                        \
	".cfi_adjust_cfa_offset 16\n"                                                                                  \
	".cfi_rel_offset x30, 0\n"                                                                                     \
	"bl prepare_for_vfork\n"                                                                                       \
	"ldr x30, [sp], 16\n"                                                                                          \
	".cfi_adjust_cfa_offset -16\n"                                                                                 \
	".cfi_restore x30\n"                                                                                           \
	"mov x16, x0\n"                                                                                                \
	"br x16\n"
#endif

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl vfork, __vfork\n"
        ".type vfork, %function\n"
        ".type __vfork, %function\n"
        "vfork:\n"
        "__vfork:\n"
        ".cfi_startproc\n" PREPARE_AND_JUMP ".cfi_endproc\n"
        ".size vfork, . - vfork\n"
        ".size __vfork, . - __vfork\n"
        ".popsection\n");
