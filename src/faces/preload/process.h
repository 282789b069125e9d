/* Changes to the whole process, which syscall() can ask for too. */
#pragma once

void before_clone(unsigned long flags);
void before_unshare(unsigned long flags);
void before_prctl(int option);
