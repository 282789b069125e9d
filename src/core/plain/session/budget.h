/* The descriptors that plain connections take from the program's limit: a channel for each session, and a listener for
 * each end that is waiting for its peer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* A descriptor at or above this means that the program is running out of them. */
extern _Atomic int crowded_from;

/* In a section. -EMFILE if no more may be taken; else *may_listen turns false if listeners have had their share. `fd`
 * is any open descriptor. */
int budget_check(int fd, bool *may_listen);
void budget_count_channels(int change);
void budget_count_listeners(int change);
int budget_in_use(void);
void budget_forget_parent(void);
