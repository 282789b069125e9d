/* The descriptors that plain connections take from the program's limit: a channel for each session, and a listener for
 * each end that is waiting for its peer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* A new descriptor at or above this number means that the program is running out of descriptors. */
extern _Atomic int high_water_fd;

/* In a critical section. -EMFILE if no more may be taken; else *may_listen turns false if listeners have had their
 * share. `fd` is any open descriptor. */
int budget_check(int fd, bool *may_listen);
/* Each adds `change`, which may be negative, to its count. */
void budget_count_channels(int change);
void budget_count_listeners(int change);
int budget_in_use(void);
void budget_forget_parent(void);
