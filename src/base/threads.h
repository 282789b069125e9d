/* Whether the program has other threads, for the cores that must know before a thread takes a descriptor table of its
 * own, or changes a mapping. */
#pragma once

#include <stdbool.h>

/* The service thread does not count. False if it cannot be told, as without /proc. May wait for some milliseconds. */
bool is_only_program_thread(void);
/* As is_only_program_thread, but never waits, and so may count a thread that has just been joined. */
bool is_only_program_thread_now(void);
