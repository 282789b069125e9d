/* The state in which the mapping of the program's pages may change: signals blocked, the areas' lock held, and where
 * possible no other thread running. Private to this folder. */
#pragma once

#include "base/signals.h"
#include "paths/shm/areas.h"

struct mapping_change {
	struct blocked_signals signals;
	bool has_control;
	bool is_alone; /* the program has no other thread, and the service thread is held */
};

/* Waits up to `patience` for the service thread. False if there can be no change now: in a child that runs on its
 * parent's memory, or in a handler that has interrupted the lock's holder. */
bool change_begin(struct mapping_change *change, uint64_t patience);
void change_end(struct mapping_change *change);

/* As area_end, and learns from whether the area repaid its cost. */
bool change_end_area(const struct mapping_change *change, struct area *area, bool is_pressing);

/* Whether the preload has promised its calls. */
extern atomic_bool sharing_is_enabled;
/* How many more regions may be shared as they are registered, before any use. Under the areas' lock. */
extern unsigned speculations_left;
enum { SPECULATIONS_MAX = 4 };

/* What sharing the range and making it private again costs, in the units of guard_uses. */
uint64_t cost_of_sharing(struct page_range range);
/* In a forked child. */
void claims_forget(void);
