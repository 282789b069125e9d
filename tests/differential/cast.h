/* The conductor's hold on the processes of one run. */
#pragma once

#include "order.h"

enum state { STATE_DONE, STATE_BLOCKED, STATE_DEAD };

void cast_prepare(void);
/* Starts processes 0 and 1, with `preload` loaded unless it is null. */
bool cast_start(const char *preload, int patience_ms);
/* Ends every process. */
void cast_dismiss(void);

void cast_order(int actor, const struct order *order);
/* Waits for the call to return. It counts as blocked once patience runs out or, if `may_sleep`, once it sleeps. A
 * signal other than 0 is repeated meanwhile, since one that lands just outside the sleep interrupts nothing. */
enum state cast_await(int actor, bool may_sleep, int signal);
const struct outcome *cast_outcome(int actor);
void cast_signal(int actor, int signal);

/* A process that is about to be made by `parent`, or to be replaced if it is the parent. */
void cast_expect(int process, int parent);
bool cast_await_start(int process);
void cast_signal_process(int process, int signal);
bool cast_await_stop(int process);
bool cast_await_exit(int process);
/* Waits until no thread of any process has work to do. */
bool cast_await_rest(void);

/* Makes OTHER_FD readable, or stops it being so. */
void cast_flip_other(void);
