/* Starts, commands and watches the processes under test. The driver, which is the tester's main process, calls these;
 * an actor is one thread of such a process (order.h). */
#pragma once

#include "order.h"

enum state { STATE_DONE, STATE_BLOCKED, STATE_DEAD };

void actors_prepare(void);
/* Starts processes 0 and 1, with `preload` loaded unless it is null. */
bool actors_start(const char *preload, int hang_timeout_ms);
/* Ends every process. */
void actors_kill_all(void);

void actors_order(int actor, const struct order *order);
/* Waits for the call to return. It counts as blocked once the hang time-out runs out or, if `may_sleep`, once it
 * sleeps. A signal other than 0 is repeated meanwhile, since one that lands just outside the sleep interrupts
 * nothing. */
enum state actors_await(int actor, bool may_sleep, int signal);
const struct outcome *actors_outcome(int actor);
void actors_signal(int actor, int signal);

/* Prepares for a process that is about to be made by `parent`, or to be replaced by exec if it is `parent` itself. */
void actors_expect(int process, int parent);
bool actors_await_start(int process);
void actors_signal_process(int process, int signal);
bool actors_await_stop(int process);
bool actors_await_exit(int process);
/* Waits until no thread of any process has work to do. */
bool actors_await_idle(void);

/* Makes OTHER_FD readable, or stops it being so. */
void actors_flip_other(void);
