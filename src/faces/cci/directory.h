/* Finds our connection from the core's, since a completion carries the operation's context and not the connection's.
 * Changes take turns under the endpoint's lock; a search takes no lock. */
#pragma once

#include <shunt.h>
#include <stdbool.h>

struct connection;

struct directory {
	struct directory_table *_Atomic table;
	size_t promised; /* entries, made or to come */
};

/* Makes room for one more entry, so that entering it cannot fail. */
bool directory_reserve(struct directory *directory);
/* Gives back room that was not used, or whose entry took the place of another. */
void directory_unreserve(struct directory *directory);
/* Gives the connection that was entered under the same address before, or NULL. */
struct connection *directory_enter(struct directory *directory, shunt_connection *core, struct connection *connection);
/* `core` must have been entered. */
struct connection *directory_find(struct directory *directory, const shunt_connection *core);
void directory_free(struct directory *directory);
