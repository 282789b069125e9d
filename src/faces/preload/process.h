/* Shared by the wrappers of calls that change the whole process (memory.c, process.c, privileges.c, signals.c, uring.c,
 * vfork.c), and by syscall.c, since syscall() can make the same changes. */
#pragma once

#include <grp.h>
#include <linux/capability.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <threads.h>

/* libc has these, but its headers need not declare them. */
// NOLINTBEGIN(readability-redundant-declaration)
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);
sighandler_t bsd_signal(int number, sighandler_t handler) __THROW;
void __longjmp_chk(struct __jmp_buf_tag target[1], int value) __THROWNL __attribute__((noreturn));
int capset(struct __user_cap_header_struct *header, struct __user_cap_data_struct *data);
// NOLINTEND(readability-redundant-declaration)

/* The functions of libc that these files interpose on; part of LIBC_CALLS. */
/* clang-format off */
#define PROCESS_CALLS(X) \
	X(daemon) X(vfork) X(_Fork) X(clone) X(_exit) X(unshare) X(setns) \
	X(sigaction) X(longjmp) X(_longjmp) X(siglongjmp) X(__longjmp_chk) \
	X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setfsuid) \
	X(setgid) X(setegid) X(setregid) X(setresgid) X(setfsgid) X(setgroups) X(initgroups) X(capset) X(prctl) \
	X(madvise) X(mremap) X(pthread_create) X(thrd_create)
/* clang-format on */

/* Prepares the cores for a child, made with these clone flags, for which no fork handler runs. Without CLONE_VM,
 * shunt_in_place_after_fork must follow. */
void before_clone(unsigned long flags);
/* For syscall(), with its six arguments. Gives libc's result, or NOT_OURS if the call must still be made. */
long change_process(long number, const long *a);
/* As change_process: for rt_sigaction, and for any call that may change a thread's rights. */
long exchange_action(const long *a);
long change_rights(long number, const long *a);
/* For syscall(): prepares for a call that the kernel then makes as it is. */
void before_memory_call(long number, const long *a);
/* As change_process, for io_uring_setup and io_uring_enter. */
long set_up_uring(const long *a);
long enter_uring(const long *a);
/* For vfork.c's assembly. Returns the vfork to go on to. */
__attribute__((used)) void *prepare_for_vfork(void);
