/* A process under test. Its threads make the calls that the driver orders, and know nothing of the script. */
#pragma once

#include "actor/buffers.h"
#include "forms.h"
#include "kernel.h"

#include <stdio.h>

#define ACTOR_FLAG "--actor"

struct self {
	struct control *control;
	int process;
	int *fds;
	FILE *files[SLOTS];
	int listener, epoll;
};
extern struct self self;

_Noreturn void actor_main(int process);
/* Makes the calling thread the first of `process`. */
_Noreturn void actor_serve(int process);
/* Returns only on failure. Safe after vfork. */
void actor_exec(int process);

void actor_open_epoll(void);
FILE *actor_file(int slot);

static inline int fd_of(const struct order *order)
{
	return self.fds[order->slot];
}

static inline long descriptor_into_slot(int fd, int slot)
{
	self.fds[slot] = fd;
	return fd < 0 ? -1 : 0;
}
