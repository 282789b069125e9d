/* Interposing on a function that must find its caller's return address and stack as they were: vfork and the dynamic
 * loader's calls. */
#pragma once

/* Defines `name`, which calls `chooser` and jumps to the function that it returns, leaving no frame. The chooser gets
 * the first three arguments, which are all that survive, and then the return address. Mark it CHOOSER. */
#define INTERPOSE_BY_TAIL_CALL(name, chooser)                                                                          \
	__asm__(".pushsection .text\n"                                                                                 \
	        ".balign 16\n"                                                                                         \
	        ".globl " #name "\n"                                                                                   \
	        ".type " #name ", %function\n" #name ":\n"                                                             \
	        ".cfi_startproc\n" CHOOSE_AND_JUMP(#chooser) ".cfi_endproc\n"                                          \
	                                                     ".size " #name ", . - " #name "\n"                        \
	                                                     ".popsection\n")

#define CHOOSER __attribute__((used))

/* Each starts with a landing pad (endbr64, or bti c), so that a process with branch protection can call it
 * indirectly. */
#if defined(__x86_64__)
#define CHOOSE_AND_JUMP(chooser)                                                                                       \
	"endbr64\n"                                                                                                    \
	"mov (%rsp), %rcx\n"                                                                                           \
	"sub $24, %rsp\n"                                                                                              \
	".cfi_adjust_cfa_offset 24\n"                                                                                  \
	"mov %rdi, (%rsp)\n"                                                                                           \
	"mov %rsi, 8(%rsp)\n"                                                                                          \
	"mov %rdx, 16(%rsp)\n"                                                                                         \
	"call " chooser "\n"                                                                                           \
	"mov (%rsp), %rdi\n"                                                                                           \
	"mov 8(%rsp), %rsi\n"                                                                                          \
	"mov 16(%rsp), %rdx\n"                                                                                         \
	"add $24, %rsp\n"                                                                                              \
	".cfi_adjust_cfa_offset -24\n"                                                                                 \
	"jmp *%rax\n"
#else
#define CHOOSE_AND_JUMP(chooser)                                                                                       \
	"hint 34\n"                                                                                                    \
	"stp x0, x1, [sp, -32]!\n"                                                                                     \
	".cfi_adjust_cfa_offset 32\n"                                                                                  \
	"stp x2, x30, [sp, 16]\n"                                                                                      \
	".cfi_rel_offset x30, 24\n"                                                                                    \
	"mov x3, x30\n"                                                                                                \
	"bl " chooser "\n"                                                                                             \
	"mov x16, x0\n"                                                                                                \
	"ldp x2, x30, [sp, 16]\n"                                                                                      \
	".cfi_restore x30\n"                                                                                           \
	"ldp x0, x1, [sp], 32\n"                                                                                       \
	".cfi_adjust_cfa_offset -32\n"                                                                                 \
	"br x16\n"
#endif
