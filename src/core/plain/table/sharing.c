#include "core/plain/table/sharing.h"

#include <sys/mman.h>

#include "base/pages.h"
#include "core/plain/session/session.h"
#include "core/plain/wait/event_set.h"

struct share_block {
	struct pooled pooled; /* held by each object */
	struct share *shares;
	size_t room, used;
};

static struct pool blocks;

static void release_block(struct share_block *block)
{
	if (block && pooled_release(&block->pooled)) {
		pages_unmap(block->shares, block->room * sizeof *block->shares);
		pool_give(&blocks, &block->pooled);
	}
}

static struct share_block *new_block(void)
{
	enum { ROOM = 512 };
	struct share_block *block = pool_take(&blocks, sizeof *block);
	if (!block)
		return NULL;
	block->room = ROOM;
	block->used = 0;
	if (!(block->shares = pages_map(ROOM * sizeof *block->shares, MAP_SHARED))) {
		pool_give(&blocks, &block->pooled);
		return NULL;
	}
	pooled_publish(&block->pooled);
	return block;
}

static bool take_ownership(struct share *share)
{
	uint32_t owner = share->owner, me = (uint32_t)process_id();
	return owner == me || (!owner && (atomic_compare_exchange_strong(&share->owner, &owner, me) || owner == me));
}

static bool give_share(struct tracked *tracked, struct share_block **block)
{
	if (*block && (*block)->used == (*block)->room) {
		release_block(*block);
		*block = NULL;
	}
	if (!*block && !(*block = new_block()))
		return false;
	pooled_hold(&(*block)->pooled);
	tracked->share_block = *block;
	tracked->share = &(*block)->shares[(*block)->used++];
	return true;
}

/* A thread counts itself in before it looks at the share, and we look at the counts after giving it. */
static void share_end(struct tcp_end *end, struct share_block **block)
{
	end_stop_listening(end); /* or a child would find us there, and not the peer */
	if (end->session)
		recallable_note(&end->session->rings.out, NOTE_SHARED);
	if (end->tracked.share)
		end->tracked.share->copies++;
	if (end->tracked.share || (end->tracked.bar && !end->session))
		return;
	if (!give_share(&end->tracked, block)) {
		end_bar_in_section(end, BAR_FORKED);
		return;
	}
	end->tracked.share->copies = 1;
	if (end->session)
		share_go_live(&end->tracked);
	else if (end->senders || end->readers)
		take_ownership(end->tracked.share);
}

static void share_set(struct event_set *set, struct share_block **block)
{
	if (set->tracked.share)
		return;
	if (!give_share(&set->tracked, block)) {
		set->tracked.bar = BAR_EPOLL;
		return;
	}
	if (set->member_count || set->sleepers || set->lock.word)
		share_go_live(&set->tracked);
	if (!set->member_count)
		share_end_life(&set->tracked);
}

void sharing_begin(void)
{
	struct share_block *block = NULL;
	struct tcp_end *end;
	struct event_set *set;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		share_end(end, &block);
	for (uint32_t at = 0; (set = event_set_hold_next(&at)); tracked_release(&set->tracked))
		share_set(set, &block);
	release_block(block);
}

HOT void share_release(struct tracked *tracked)
{
	if (tracked->share)
		tracked->share->copies--;
	release_block(tracked->share_block);
}

static bool is_live_elsewhere(const struct share *share)
{
	return (share->state & SHARE_LIVE) && share->owner != (uint32_t)process_id();
}

void share_contest(struct tracked *tracked, int fd)
{
	const struct timespec nap = { .tv_nsec = MILLISECOND };
	struct share *share = tracked->share;
	if (!share)
		return;
	share->state |= SHARE_CONTESTED;
	while (is_live_elsewhere(share)) {
		if (!task_is_dead(share->owner)) {
			sys(SYS_nanosleep, &nap);
		} else if (is_live_elsewhere(share)) {
			/* Bytes in either direction may have gone with it, so the stream cannot carry on. */
			if (tracked->kind == TRACKED_END)
				socket_reset(fd >= 0 ? fd : tracked_descriptor(tracked));
			share->state &= ~(uint32_t)SHARE_LIVE;
		}
	}
}

bool share_claim_slowly(struct tracked *tracked, int fd)
{
	struct share *share = tracked->share;
	if (take_ownership(share) && !(share->state & SHARE_CONTESTED))
		return true;
	if (!tracked->bar || is_live_elsewhere(share)) {
		share_contest(tracked, fd);
		tracked_bar(tracked, tracked->kind == TRACKED_END ? BAR_FORKED : BAR_EPOLL);
	}
	return false;
}

HOT void share_yield(struct tracked *tracked, int fd)
{
	if (tracked->share && is_live_elsewhere(tracked->share))
		share_claim_slowly(tracked, fd);
}

bool share_go_live(struct tracked *tracked)
{
	struct share *share = tracked->share;
	uint32_t state = 0;
	return !share || (take_ownership(share) &&
	                  (atomic_compare_exchange_strong(&share->state, &state, SHARE_LIVE) || state == SHARE_LIVE));
}

void share_end_life(struct tracked *tracked)
{
	struct share *share = tracked->share;
	if (share && share->owner == (uint32_t)process_id())
		share->state &= ~(uint32_t)SHARE_LIVE;
}
