/* Changes to the whole process, which syscall() can ask for too. */
#pragma once

/* The functions of libc that these files stand in for; part of LIBC_CALLS. */
#define PROCESS_CALLS(X) X(daemon) X(vfork) X(_Fork) X(clone) X(_exit) X(unshare) X(setns) X(prctl)

void before_clone(unsigned long flags);
/* For syscall(), with its six arguments. Gives libc's result, or NOT_OURS if the call must still be made. */
long change_process(long number, const long *a);
/* For vfork.c's assembly. Returns the vfork to go on to. */
__attribute__((used)) void *prepare_for_vfork(void);
