/* An intrusive pairing heap of deadlines, for timers. It allocates nothing and takes no lock. Nodes with equal
 * deadlines come first in the order in which they were added. */
#pragma once

#include <stdint.h>

struct deadline_node {
	uint64_t deadline, sequence;
	struct deadline_node *child, *next;
	struct deadline_node *before; /* the previous sibling, or else the parent */
};

/* Starts as zeros. `first` is the node with the earliest deadline, or NULL. */
struct deadline_heap {
	struct deadline_node *first;
	uint64_t next_sequence;
};

void deadline_heap_add(struct deadline_heap *heap, struct deadline_node *node, uint64_t deadline);
void deadline_heap_remove(struct deadline_heap *heap, struct deadline_node *node);
