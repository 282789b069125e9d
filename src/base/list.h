/* An intrusive, circular, doubly linked list. A node outside any list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `node`, but no other. */
#define list_for_each(node, head)                                                                                      \
	for (struct list * (node) = (head)->next, *node##_next = (node)->next; (node) != (head);                       \
	     (node) = node##_next, node##_next = (node)->next)

struct list {
	struct list *next, *previous;
};

static inline void list_init(struct list *node)
{
	node->next = node->previous = node;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != node;
}

static inline void list_insert_after(struct list *place, struct list *node)
{
	node->previous = place;
	node->next = place->next;
	place->next->previous = node;
	place->next = node;
}

static inline void list_append(struct list *head, struct list *node)
{
	list_insert_after(head->previous, node);
}

static inline void list_remove(struct list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	list_init(node);
}

/* Moves all of `from` to the end of `head`. */
static inline void list_append_all(struct list *head, struct list *from)
{
	if (list_empty(from))
		return;
	from->next->previous = head->previous;
	head->previous->next = from->next;
	from->previous->next = head;
	head->previous = from->previous;
	list_init(from);
}
