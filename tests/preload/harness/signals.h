/* Catching, blocking and counting signals. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

extern atomic_int signals_counted;

void handle_signal(int number, void (*handler)(int number), int flags);
void add_to_signals_counted(int number);
/* Installs that handler, with SA_RESTART. */
void count_signals(int number);
/* In this thread. */
void block_signal(int number);
bool is_signal_blocked(int number);
