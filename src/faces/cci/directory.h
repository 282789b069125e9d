/* A hash table from the core's shunt_connection to the face's struct connection. event.c needs it because a completion
 * carries the operation's context and not the connection's. Changes need the endpoint's lock; a search takes no
 * lock. */
#pragma once

#include <shunt.h>
#include <stdbool.h>

struct connection;

struct directory {
	struct directory_table *_Atomic table;
	size_t reserved; /* entries made or reserved */
};

/* Makes room for one more entry, so that entering it cannot fail. */
bool directory_reserve(struct directory *directory);
/* Releases a reservation that was not used, or whose entry replaced another. */
void directory_unreserve(struct directory *directory);
/* Adds an entry, using a reservation. Returns the connection previously entered under that address, or NULL. */
struct connection *directory_enter(struct directory *directory, shunt_connection *core, struct connection *connection);
/* `core` must have been entered. */
struct connection *directory_find(struct directory *directory, const shunt_connection *core);
void directory_free(struct directory *directory);
