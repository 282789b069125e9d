/* Allocates small slots of zeroed memory that forked children share, for the state of shm links. A mapping for each
 * slot would cost a page, an inode, and one of the process's limited mappings, so several slots lie in one block. */
#pragma once

#include <stdbool.h>

enum { SHARED_SLOT_SIZE = 1024 };

struct shared_slot {
	void *memory; /* aligned to its size */
	struct slot_block *block;
};

/* False if there is no memory. */
bool shared_slot_take(struct shared_slot *out);
/* Frees the slot in this process. Any other process that shares it goes on using it. */
void shared_slot_give(struct shared_slot slot);
