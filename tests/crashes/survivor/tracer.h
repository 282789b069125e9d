/* Halts a child at a chosen system call or instruction, with ptrace. That reaches the library's own steps, in any of
 * its threads, which a timer would seldom hit. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* The child sends itself this where counting is to start. It is never delivered. */
enum { TRACER_MARK = SIGUSR1 };

/* For a child with one thread. False if ptrace is refused. */
bool tracer_attach(pid_t child, bool counts_steps, int count);
/* Takes what waitpid gave, with __WALL. False if that is not about a thread of the child. */
bool tracer_take(pid_t id, int status);
/* How many of the counted events there have been, or -1 before the mark. */
int tracer_count(void);
/* Halts the child now, if its count has not. */
void tracer_halt(void);
bool tracer_has_halted(void);
void tracer_release(void);
