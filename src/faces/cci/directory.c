#include "faces/cci/directory.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 16 };

struct slot {
	/* Atomic because searches for other keys read it without the lock. Relaxed is enough: a thread that seeks this
	 * key learned it after it was entered. */
	shunt_connection *_Atomic core;
	struct connection *connection;
};

/* Open addressing, at most half full. */
struct directory_table {
	size_t capacity;                  /* a power of two */
	struct directory_table *previous; /* kept, because a search may still be in it */
	struct slot slots[];
};

/* The slot that holds `core`, else the one where it would go. */
static struct slot *slot_for(struct directory_table *table, const shunt_connection *core)
{
	for (size_t i = (size_t)((uintptr_t)core * UINT64_C(0x9e3779b97f4a7c15) >> 32);; i++) {
		struct slot *slot = &table->slots[i & (table->capacity - 1)];
		shunt_connection *held = atomic_load_explicit(&slot->core, memory_order_relaxed);
		if (held == core || !held)
			return slot;
	}
}

static struct connection *put(struct directory_table *table, shunt_connection *core, struct connection *connection)
{
	struct slot *slot = slot_for(table, core);
	struct connection *previous = slot->connection;
	slot->connection = connection;
	atomic_store_explicit(&slot->core, core, memory_order_relaxed);
	return previous;
}

static bool grow(struct directory *directory)
{
	struct directory_table *old = directory->table;
	size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
	struct directory_table *table = calloc(1, sizeof *table + capacity * sizeof *table->slots);
	if (!table)
		return false;
	table->capacity = capacity;
	table->previous = old;
	for (size_t i = 0; old && i < old->capacity; i++)
		if (old->slots[i].connection)
			put(table, old->slots[i].core, old->slots[i].connection);
	/* Release, paired with the acquire in directory_find: whoever sees the table sees its entries. */
	atomic_store_explicit(&directory->table, table, memory_order_release);
	return true;
}

bool directory_reserve(struct directory *directory)
{
	struct directory_table *table = directory->table;
	if ((!table || directory->reserved == table->capacity / 2) && !grow(directory))
		return false;
	directory->reserved++;
	return true;
}

void directory_unreserve(struct directory *directory)
{
	directory->reserved--;
}

struct connection *directory_enter(struct directory *directory, shunt_connection *core, struct connection *connection)
{
	return put(directory->table, core, connection);
}

struct connection *directory_find(struct directory *directory, const shunt_connection *core)
{
	/* Acquire, paired with the release in grow. */
	return slot_for(atomic_load_explicit(&directory->table, memory_order_acquire), core)->connection;
}

void directory_free(struct directory *directory)
{
	for (struct directory_table *table = directory->table, *next; table; table = next) {
		next = table->previous;
		free(table);
	}
}
