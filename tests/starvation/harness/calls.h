/* Failing system calls, however they are made: a seccomp filter shows each to a thread that asks the shortage. */
#pragma once

#include <stdbool.h>

bool can_supervise_calls(void);
/* For this thread and those that it goes on to start. Unfiltered, it only takes the same thread and descriptor. */
void supervise_calls(bool filters);
/* Under the preload, what the program asks of its own descriptors would fail without shunt too, and so never does. */
void spare_descriptor(int fd, bool spared);
