/* An intrusive pairing heap of deadlines, which needs no memory of its own. Equal ones leave in the order they came. */
#pragma once

#include <stdint.h>

struct deadline_node {
	uint64_t deadline, turn;
	struct deadline_node *child, *next;
	struct deadline_node *before; /* the sibling before it, or else its parent */
};

/* Starts as zeros. */
struct deadline_heap {
	struct deadline_node *first;
	uint64_t turns;
};

void deadline_heap_add(struct deadline_heap *heap, struct deadline_node *node, uint64_t deadline);
void deadline_heap_remove(struct deadline_heap *heap, struct deadline_node *node);
