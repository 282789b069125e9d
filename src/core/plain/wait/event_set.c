#include "core/plain/wait/event_set.h"

#include "core/plain/session/session.h"

static struct pool sets;

static void make_empty(struct event_set *set)
{
	list_init(&set->members);
	list_init(&set->hot);
	set->member_count = set->sleepers = 0;
	kernel_pace_restart(&set->pace);
}

struct event_set *event_set_new(int fd)
{
	struct event_set *set = pool_take(&sets, sizeof *set);
	if (set) {
		make_empty(set);
		set->fd = fd;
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

void event_set_bar(struct event_set *set, enum holdup why)
{
	struct tcp_end *end;
	uint8_t none = HOLDUP_NONE;
	if (!atomic_compare_exchange_strong(&set->tracked.bar, &none, (uint8_t)why) && !set->member_count)
		return;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		for (int i = 0; i < INTERESTS_MAX; i++)
			if (end->interests[i].set == set)
				end_bar(end, why == BAR_PASSED || why == BAR_INHERITED ? BAR_EPOLL : why);
}

void event_set_lose_descriptor(struct event_set *set, int fd)
{
	bool is_last = --set->tracked.descriptors == 0;
	if (set->fd != fd)
		return;
	bool is_locked = owned_lock(&set->lock, NEVER);
	/* A forked child, or a thread that is still waiting, may go on using the kernel's set. */
	if (is_locked && is_last)
		list_for_each(node, &set->members)
			interest_detach(container_of(node, struct interest, among_members));
	set->fd = is_last ? -1 : tracked_descriptor(&set->tracked);
	if (is_locked)
		owned_unlock(&set->lock);
}

void event_sets_forget_parent(void)
{
	struct event_set *set;
	for (uint32_t at = 0; (set = event_set_hold_next(&at)); tracked_release(&set->tracked)) {
		make_empty(set);
		set->lock.word = 0;
	}
}
