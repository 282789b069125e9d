/* How much ring memory this process may have: SHUNT_MEMORY. A ring counts at its full size for as long as it is mapped,
 * resting or not, since either end can fill it at any moment. These calls are safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether ring_budget_take would succeed now. */
bool ring_budget_has_room(size_t size);
/* Counts one mapping, unless that would pass the cap. */
bool ring_budget_take(size_t size);
/* Counts one that has been promised to a peer already, whatever the cap. */
void ring_budget_force(size_t size);
void ring_budget_give(size_t size);

/* What a mapping of that size counts as. */
size_t ring_budget_charge(size_t size);
/* For rings that are agreed but not yet mapped: makes *held, which starts as 0, the sum of their charges. */
void ring_budget_reserve(uint64_t *held, uint64_t wanted);
