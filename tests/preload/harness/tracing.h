/* Running one thread of a child from system call to system call, with ptrace. */
#pragma once

#include <sys/types.h>

enum { NOT_A_CALL = -1, THREAD_ENDED = -2 };

/* Returns once the thread has stopped. Skips the case where ptrace is forbidden. */
void begin_tracing(pid_t thread);
/* Gives the number of the system call that the thread is then about to make, NOT_A_CALL at any other stop, or
 * THREAD_ENDED. */
long run_to_next_stop(pid_t thread);
/* The id of the child's service thread, or 0 if it has none. */
pid_t service_thread_of(pid_t pid);
