/* The life of an event_set: creating, disabling and closing it, and sharing it after a fork. */
#include "core/plain/wait/event_set.h"

#include "core/plain/session/session.h"
#include "core/plain/table/holders.h"
#include "core/plain/table/lifetime.h"

static struct pool sets;

static void make_empty(struct event_set *set)
{
	list_init(&set->members);
	list_init(&set->hot);
	for (int i = 0; i < SHADOWED_BUCKETS; i++)
		list_init(&set->shadowed[i]);
	set->member_count = 0;
	set->sleepers = set->is_nested;
	kernel_pace_restart(&set->pace);
}

struct event_set *event_set_new(int fd)
{
	struct event_set *set = pool_take(&sets, sizeof *set);
	if (set) {
		set->is_nested = set->is_too_large_to_list = false;
		make_empty(set);
		set->fd = fd;
		set->is_inherited = set->has_other_user = false;
		tracked_publish(&set->tracked, TRACKED_SET);
	}
	return set;
}

void event_set_destroy(struct event_set *set)
{
	pool_give(&sets, &set->tracked.pooled);
}

HOT struct event_set *event_set_hold(int fd)
{
	struct tracked *tracked = tracked_hold(fd);
	if (!tracked || likely(tracked->kind == TRACKED_SET))
		return (struct event_set *)tracked;
	tracked_release(tracked);
	return NULL;
}

struct event_set *event_set_hold_next(uint32_t *at)
{
	return pool_hold_next(&sets, sizeof(struct event_set), at);
}

void event_set_disable(struct event_set *set, enum fallback_reason why)
{
	struct tcp_end *end;
	uint8_t none = FALLBACK_NONE;
	holders_set_disabled(&set->tracked, why);
	if (!atomic_compare_exchange_strong(&set->tracked.disabled, &none, (uint8_t)why) && !set->member_count)
		return;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		for_each_interest(interest, end)
			if (interest->set == set) {
				end_disable(end, SESSIONS_FD,
				            why == DISABLED_PASSED || why == DISABLED_INHERITED ? DISABLED_EPOLL : why);
				/* Else the parent's service thread sees that the set is disabled. */
				if (!process_is_vfork_child())
					interests_detach(end);
			}
}

static void nest_member(struct event_set *set, struct interest *interest)
{
	if (!owned_lock(&set->lock, NEVER))
		return;
	bool is_member = interest->set == set && interest->is_present;
	bool is_one_shot = interest->wanted.events & EPOLLONESHOT;
	if (is_member && is_one_shot && interest->session) /* it may be hot, and so have asked for no doorbell */
		interest_wake_sleeper(interest);
	owned_unlock(&set->lock);
	if (is_member && !is_one_shot) {
		end_disable(interest->end, SESSIONS_FD, DISABLED_EPOLL);
		interests_detach(interest->end);
	}
}

static void nest(struct event_set *set)
{
	struct tcp_end *end;
	set->sleepers++;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		for_each_interest(interest, end)
			if (interest->set == set)
				nest_member(set, interest);
}

void event_set_nest(int fd)
{
	struct event_set *set = event_set_hold(fd);
	if (!set)
		return;
	/* After a fork, the members may be another process's to report. */
	if (set->tracked.holders && (set->is_inherited || set->has_other_user))
		event_set_disable(set, DISABLED_EPOLL);
	/* Paired with epoll_ctl, which looks at is_nested after its change: that, or we, see the other's. */
	else if (!set->is_nested && !plain_is_off && !atomic_exchange(&set->is_nested, true))
		nest(set);
	tracked_release(&set->tracked);
}

static void catch_up(struct event_set *set)
{
	if (!owned_lock(&set->lock, NEVER))
		return;
	list_for_each(node, &set->members) {
		struct interest *interest = container_of(node, struct interest, among_members);
		if (!interest_catch_up(interest))
			interest_detach(interest);
	}
	set->is_inherited = false;
	owned_unlock(&set->lock);
}

/* For a set that two processes use: its members leave shared memory. They stay attached until their sessions are over,
 * so that each process goes on seeing what is left in the rings. */
static void mark_shared(struct event_set *set)
{
	struct tcp_end *end;
	holders_set_disabled(&set->tracked, FALLBACK_HOLDERS);
	set->has_other_user = true;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		for_each_interest(interest, end)
			if (interest->set == set)
				end_disable_serving(end, SESSIONS_FD, DISABLED_EPOLL);
}

void event_set_claim_slowly(struct event_set *set)
{
	enum fallback_reason disabled = holders_disabled(&set->tracked);
	if (unlikely(set->is_inherited) || (unlikely(disabled) && set->member_count))
		catch_up(set);
	if (unlikely(disabled >= DISABLED_SETTING) && !set->tracked.disabled)
		event_set_disable(set, DISABLED_EPOLL);
	else if (!set->tracked.disabled && !set->has_other_user && (disabled || !holders_become_user(&set->tracked)))
		mark_shared(set);
}

void event_set_lose_descriptor(struct event_set *set, int fd)
{
	bool is_last = --set->tracked.descriptors == 0;
	if (set->fd != fd)
		return;
	/* The lock may have to ask for the thread's id. */
	bool is_locked = (set->member_count || !plain_may_make_no_call()) && owned_lock(&set->lock, NEVER);
	/* A forked child, or a thread that is still waiting, may go on using the kernel's set. */
	if (is_locked && is_last)
		list_for_each(node, &set->members)
			interest_detach_among_others(container_of(node, struct interest, among_members));
	set->fd = is_last ? -1 : tracked_descriptor(&set->tracked);
	if (is_locked)
		owned_unlock(&set->lock);
	if (is_last)
		holders_leave(&set->tracked);
}

void event_sets_inherit(void)
{
	struct event_set *set;
	for (uint32_t at = 0; (set = event_set_hold_next(&at)); tracked_release(&set->tracked)) {
		make_empty(set);
		set->lock.word = 0;
		set->is_inherited = true;
	}
}

bool event_sets_include_forked(void)
{
	struct event_set *set;
	bool is_found = false;
	for (uint32_t at = 0; !is_found && (set = event_set_hold_next(&at)); tracked_release(&set->tracked))
		is_found = set->tracked.holders && set->tracked.descriptors > 0;
	return is_found;
}
