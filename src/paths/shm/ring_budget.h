/* The ring budget: how much ring memory this process may map (SHUNT_MEMORY). A ring counts at its full size for as long
 * as it is mapped, idle or not, since either end can fill it at any moment. These calls are safe in a signal
 * handler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether ring_budget_take would succeed now. */
bool ring_budget_has_room(size_t size);
/* Charges one mapping to the budget. False, with nothing charged, if that would exceed it. */
bool ring_budget_take(size_t size);
/* Charges a mapping that has been promised to a peer already, even beyond the budget. */
void ring_budget_force(size_t size);
void ring_budget_give(size_t size);

/* The charge for a mapping of that size. */
size_t ring_budget_charge(size_t size);
/* Reserves budget for rings that are agreed but not yet mapped: changes the reservation from *held, which starts as 0,
 * to `wanted`. */
void ring_budget_reserve(uint64_t *held, uint64_t wanted);
