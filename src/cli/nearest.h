/* Finds the name that a mistyped word was meant to be. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>

enum { NEAREST_NAME_MAX = 48 };

/* A search. It starts with `word` and `length` set, and the rest zero. */
struct nearest {
	const char *word;
	size_t length;
	char name[NEAREST_NAME_MAX]; /* the best so far, with its prefix; empty if none is near */
	size_t distance;
	char offered[NAME_LIST_MAX];
};

struct advice {
	char text[NAME_LIST_MAX + sizeof "choose from "];
};

/* `prefix`, such as "--", is shown with the name but not compared. Of names that are equally near, the first wins. */
void nearest_offer(struct nearest *nearest, const char *prefix, const char *name);

static inline bool nearest_is_found(const struct nearest *nearest)
{
	return nearest->name[0];
}

/* "did you mean 'NAME'?", or else "choose from" and all that were offered. */
struct advice nearest_advice(const struct nearest *nearest);
