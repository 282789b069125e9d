#include "base/deadline_heap.h"

#include <stdbool.h>
#include <stddef.h>

/* Joins two trees, either of which may be NULL. The caller sets the result's `next`. */
static struct deadline_node *meld(struct deadline_node *a, struct deadline_node *b)
{
	if (!a || !b)
		return a ? a : b;
	bool a_leads = a->deadline != b->deadline ? a->deadline < b->deadline : a->sequence < b->sequence;
	struct deadline_node *parent = a_leads ? a : b, *child = a_leads ? b : a;
	child->before = parent;
	child->next = parent->child;
	if (child->next)
		child->next->before = child;
	parent->child = child;
	return parent;
}

/* Melds siblings in pairs from the front, and then the pairs from the back, which keeps removals logarithmic. */
static struct deadline_node *meld_siblings(struct deadline_node *first)
{
	struct deadline_node *pairs = NULL, *whole = NULL;
	while (first) {
		struct deadline_node *rest = first->next ? first->next->next : NULL, *pair = meld(first, first->next);
		pair->next = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct deadline_node *rest = pairs->next;
		whole = meld(whole, pairs);
		pairs = rest;
	}
	return whole;
}

void deadline_heap_add(struct deadline_heap *heap, struct deadline_node *node, uint64_t deadline)
{
	*node = (struct deadline_node){ .deadline = deadline, .sequence = heap->next_sequence++ };
	heap->first = meld(heap->first, node);
}

void deadline_heap_remove(struct deadline_heap *heap, struct deadline_node *node)
{
	if (node == heap->first) {
		heap->first = NULL;
	} else {
		*(node->before->child == node ? &node->before->child : &node->before->next) = node->next;
		if (node->next)
			node->next->before = node->before;
	}
	heap->first = meld(heap->first, meld_siblings(node->child));
}
