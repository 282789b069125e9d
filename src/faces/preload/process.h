/* Changes to the whole process, which syscall() can ask for too. */
#pragma once

void before_clone(unsigned long flags);
void before_unshare(unsigned long flags);
void before_prctl(int option);
/* For vfork.c's assembly. Returns the vfork to go on to. */
__attribute__((used)) void *prepare_for_vfork(void);
