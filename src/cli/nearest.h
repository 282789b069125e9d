/* Finds the valid name nearest to a mistyped word, by edit distance, for "did you mean" messages. */
#pragma once

#include "cli/problem.h"

#include <stdbool.h>

enum { NEAREST_NAME_MAX = 48 };

/* One search. Set `word` and `length`, zero the rest, and pass each valid name to nearest_offer. */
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

/* Returns "did you mean 'NAME'?" if a name was near, and otherwise "choose from" with all the names offered. */
struct advice nearest_advice(const struct nearest *nearest);
