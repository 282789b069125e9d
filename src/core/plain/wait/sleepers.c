/* Wakes the threads that sleep on an epoll set, for events that neither the kernel nor a doorbell tells them of. */
#include "core/plain/session/session.h"
#include "core/plain/wait/event_set.h"

/* Whether the kernel alone brings the member's next edge, since its session has been left. */
static bool has_no_edge_of_ours(const struct interest *interest)
{
	const struct session *session = interest->session;
	uint64_t seen_to = interest->seen_to;
	return interest->is_shadowed && session->needs_sync && !interest->has_kernel_events && !interest->was_changed &&
	       (interest->knows_of_leaving || !plain_ring_has_grown(&session->rings.in, &seen_to));
}

/* A wake-up for a member that needs none may give it a new edge, whose report would wake the next sleeper, without
 * end. */
OUT_OF_LINE void event_set_pass_hot_members_on(struct event_set *set)
{
	list_for_each(node, &set->hot) {
		const struct interest *interest = container_of(node, struct interest, among_hot);
		if (!has_no_edge_of_ours(interest) && interest_try_waking_sleeper(interest))
			return;
	}
}

void event_set_replace_wake_up(struct event_set *set)
{
	if (set->sleepers && !set->is_inherited)
		event_set_pass_hot_members_on(set);
}

void interests_wake(struct tcp_end *end)
{
	for_each_interest(interest, end) {
		struct event_set *set = interest->session ? interest_lock_set(interest) : NULL;
		if (!set)
			continue;
		if (interest->set == set && interest->session && !set->is_inherited) {
			interest->has_kernel_events = true;
			interest_mark_hot(interest);
			interest_wake_sleeper(interest);
		}
		interest_unlock_set(set);
	}
}

static bool has_sleepers(const struct interest *interest)
{
	const struct event_set *set = interest->set; /* not held: pooled memory is always a set */
	return set && set->sleepers; /* paired with wake_sleeper's load of channel_is_retired in interest.c */
}

void interests_lose_channel(struct tcp_end *end)
{
	for_each_interest(interest, end) {
		struct event_set *set =
			interest->session && has_sleepers(interest) ? interest_lock_set(interest) : NULL;
		if (set) {
			event_set_replace_wake_up(set);
			interest_unlock_set(set);
		}
	}
}
