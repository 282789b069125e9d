/* Stands in for the service thread, so that a run has one thread and an input always does the same. */
#pragma once

#include "fuzz/harness/input.h"

/* Runs the callbacks of the descriptors that are ready, and of the timers that were set for at once. */
void service_turn(void);
/* Fires one timer, however far off its deadline is. False if none is running. */
bool service_fire(size_t which);
/* As if much time had passed: fires timers until none is left, or for as long as a turn may last. */
void service_fire_all(void);
