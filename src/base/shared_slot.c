#include "base/shared_slot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "base/process.h"

enum { BLOCK_SLOTS = 16, BLOCK_SIZE = BLOCK_SLOTS * SHARED_SLOT_SIZE, ALL_TAKEN = (1 << BLOCK_SLOTS) - 1 };

/* This process's view of a block. Under LEAF_SLOTS, as is every change of fork_count. */
struct slot_block {
	struct list among_open;
	char *memory;
	unsigned taken;
	uint32_t fork_count_at_creation;
};

static struct list open_blocks = { &open_blocks, &open_blocks };

static struct slot_block *new_block(void)
{
	struct slot_block *block = malloc(sizeof *block);
	char *memory = block ? pages_map(BLOCK_SIZE, MAP_SHARED) : NULL;
	if (!memory) {
		free(block);
		return NULL;
	}
	*block = (struct slot_block){ .memory = memory, .fork_count_at_creation = process_fork_count() };
	list_append(&open_blocks, &block->among_open);
	return block;
}

/* Nothing more is taken from a block that has seen a fork: a slot that is free here may be in use there. */
static struct slot_block *block_with_room(void)
{
	list_for_each(node, &open_blocks) {
		struct slot_block *block = container_of(node, struct slot_block, among_open);
		if (block->fork_count_at_creation == process_fork_count() && block->taken != ALL_TAKEN)
			return block;
		list_remove(node);
	}
	return new_block();
}

bool shared_slot_take(struct shared_slot *out)
{
	leaf_lock(LEAF_SLOTS);
	struct slot_block *block = block_with_room();
	if (block) {
		size_t index = (size_t)__builtin_ctz(~block->taken);
		block->taken |= 1U << index;
		*out = (struct shared_slot){ memset(block->memory + index * SHARED_SLOT_SIZE, 0, SHARED_SLOT_SIZE),
			                     block };
	}
	leaf_unlock(LEAF_SLOTS);
	return block != NULL;
}

void shared_slot_give(struct shared_slot slot)
{
	struct slot_block *block = slot.block;
	leaf_lock(LEAF_SLOTS);
	block->taken &= ~(1U << ((char *)slot.memory - block->memory) / SHARED_SLOT_SIZE);
	bool is_empty = block->taken == 0;
	list_remove(&block->among_open);
	if (!is_empty)
		list_append(&open_blocks, &block->among_open);
	leaf_unlock(LEAF_SLOTS);
	if (is_empty) {
		pages_unmap(block->memory, BLOCK_SIZE);
		free(block);
	}
}
