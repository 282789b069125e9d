/* The slots in which a tcp_end keeps its interests: one in the end itself, which is all that most sockets need, and a
 * list of others from a pool. The list only grows until the end is destroyed, so whoever holds the end can walk it
 * without a lock. */
#include "core/plain/wait/event_set.h"

struct extra_slot {
	struct pooled pooled;
	struct interest interest;
};

static struct pool extra_slots;

uint32_t interest_number(const struct interest *interest)
{
	if (interest->ordinal == 0)
		return interest->end->tracked.pooled.index << 1;
	return container_of(interest, struct extra_slot, interest)->pooled.index << 1 | 1;
}

struct interest *interest_with_number(uint32_t number)
{
	if (number & 1) {
		struct extra_slot *slot = pool_at(&extra_slots, sizeof *slot, number >> 1);
		return slot ? &slot->interest : NULL;
	}
	struct tcp_end *end = end_at(number >> 1);
	return end ? &end->first_interest : NULL;
}

/* Returns the slot after `last`, which this or another thread has appended, or NULL if there can be no more. */
static OUT_OF_LINE struct interest *append_slot(struct interest *last)
{
	struct extra_slot *slot = last->ordinal + 1 < INTERESTS_MAX ? pool_take(&extra_slots, sizeof *slot) : NULL;
	struct interest *next = NULL;
	if (!slot)
		return NULL;
	slot->interest.ordinal = (uint8_t)(last->ordinal + 1);
	/* Paired with the load in for_each_interest. */
	if (atomic_compare_exchange_strong(&last->next, &next, &slot->interest))
		return &slot->interest;
	pool_give(&extra_slots, &slot->pooled);
	return next;
}

/* A slot is free if it has no set, or a set that has been closed. */
static bool try_to_take(struct interest *interest, struct event_set *set)
{
	struct event_set *old = interest_hold_set(interest), *expected = old;
	bool is_taken = (!old || (old->fd < 0 && !interest->session)) &&
	                atomic_compare_exchange_strong(&interest->set, &expected, set);
	if (old && is_taken)
		tracked_release(&old->tracked);
	if (old)
		tracked_release(&old->tracked);
	return is_taken;
}

HOT struct interest *interest_take_slot(struct tcp_end *end, struct event_set *set, int fd)
{
	struct interest *interest = &end->first_interest;
	while (!try_to_take(interest, set))
		if (!(interest = interest->next ? interest->next : append_slot(interest)))
			return NULL;
	pooled_hold(&set->tracked.pooled);
	interest->end = end;
	interest->fd = fd;
	interest->is_present = false;
	return interest;
}

HOT void interest_free_slot(struct interest *interest)
{
	interest->is_unknown = false;
	struct event_set *set = atomic_exchange(&interest->set, NULL);
	if (set)
		tracked_release(&set->tracked);
}

HOT struct event_set *interest_hold_set(const struct interest *interest)
{
	for (struct event_set *set; (set = interest->set);) {
		if (!pooled_try_hold(&set->tracked.pooled))
			continue;
		if (interest->set == set)
			return set;
		tracked_release(&set->tracked);
	}
	return NULL;
}

struct event_set *interest_lock_set(const struct interest *interest)
{
	struct event_set *set = interest_hold_set(interest);
	if (!set || owned_lock(&set->lock, SET_LOCK_TIMEOUT))
		return set;
	tracked_release(&set->tracked);
	return NULL;
}

void interest_unlock_set(struct event_set *set)
{
	owned_unlock(&set->lock);
	tracked_release(&set->tracked);
}

static OUT_OF_LINE void free_extra_slots(struct tcp_end *end)
{
	struct interest *next = atomic_exchange(&end->first_interest.next, NULL);
	for (struct interest *interest; (interest = next);) {
		next = atomic_exchange(&interest->next, NULL);
		interest_free_slot(interest);
		pool_give(&extra_slots, &container_of(interest, struct extra_slot, interest)->pooled);
	}
}

HOT void interests_forget(struct tcp_end *end)
{
	if (end->first_interest.set)
		interest_free_slot(&end->first_interest);
	if (unlikely(end->first_interest.next))
		free_extra_slots(end);
}
