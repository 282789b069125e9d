#include "core/plain/table/holders.h"

#include <sys/mman.h>

#include "base/pages.h"
#include "base/sandbox.h"
#include "core/plain/wait/event_set.h"

enum { BLOCK_RECORDS = 512 };

struct holders_block {
	struct pooled pooled; /* held by each object */
	struct holders *records;
	size_t used;
};

static struct pool blocks;

static void release_block(struct holders_block *block)
{
	if (block && pooled_release(&block->pooled)) {
		pages_unmap(block->records, BLOCK_RECORDS * sizeof *block->records);
		pool_give(&blocks, &block->pooled);
	}
}

static struct holders_block *new_block(void)
{
	struct holders_block *block = pool_take(&blocks, sizeof *block);
	if (!block)
		return NULL;
	block->used = 0;
	if (!(block->records = pages_map(BLOCK_RECORDS * sizeof *block->records, MAP_SHARED))) {
		pool_give(&blocks, &block->pooled);
		return NULL;
	}
	pooled_publish(&block->pooled);
	return block;
}

static bool replace_id(_Atomic uint32_t *place, uint32_t old, uint32_t id)
{
	return *place == old && atomic_compare_exchange_strong(place, &old, id);
}

static bool replace_named(struct holders *holders, uint32_t old, uint32_t id)
{
	for (int i = 0; i < HOLDERS_NAMED_MAX; i++)
		if (replace_id(&holders->named[i], old, id))
			return true;
	return false;
}

/* A socket that has never been busy comes here too, so the filters may not have been tried yet. The service thread must
 * open no descriptor: that takes the lowest free number, on which a program with one thread may be counting. */
static bool is_known_to_be_dead(uint32_t id)
{
	return sandbox_allows(SYS_kill) && (thread_is_service ? task_is_gone(id) : task_is_dead(id));
}

/* Drops dead processes from `named`. Returns whether any other process is left there. */
static bool forget_dead(struct holders *holders)
{
	bool has_others = false;
	for (int i = 0; i < HOLDERS_NAMED_MAX; i++) {
		uint32_t id = holders->named[i];
		if (id && id != (uint32_t)process_id() &&
		    !(is_known_to_be_dead(id) && replace_id(&holders->named[i], id, 0)))
			has_others = true;
	}
	return has_others;
}

static bool give_record(struct tracked *tracked, struct holders_block **block)
{
	if (*block && (*block)->used == BLOCK_RECORDS) {
		release_block(*block);
		*block = NULL;
	}
	if (!*block && !(*block = new_block()))
		return false;
	struct holders *holders = &(*block)->records[(*block)->used++];
	holders->named[0] = (uint32_t)process_id();
	pooled_hold(&(*block)->pooled);
	tracked->holders_block = *block;
	tracked->holding = HOLDING_NAMED;
	tracked->holders = holders;
	if (tracked->kind == TRACKED_END)
		holders->kept_error = ((struct tcp_end *)tracked)->kept_error;
	return true;
}

static void add_child(struct tracked *tracked, struct holders_block **block)
{
	if (tracked->descriptors > 0 && (tracked->holders || give_record(tracked, block)))
		tracked->holders->unnamed++;
	else if (!tracked->disabled) /* with no record to count the child in, no new session may begin */
		tracked->disabled = tracked->kind == TRACKED_END ? DISABLED_FORKED : DISABLED_EPOLL;
}

void holders_add_child(void)
{
	struct holders_block *block = NULL;
	struct tcp_end *end;
	struct event_set *set;
	for (uint32_t at = 0; (end = end_hold_next(&at)); end_release(end))
		if (end->tracked.holders || end->session || !end->tracked.disabled)
			add_child(&end->tracked, &block);
	for (uint32_t at = 0; (set = event_set_hold_next(&at)); tracked_release(&set->tracked)) {
		add_child(&set->tracked, &block);
		/* Paired with the set's users: a thread counts itself in and then looks for the record, and we look at
		 * the counts after creating the record. */
		if (!set->is_inherited && (set->member_count || set->sleepers || set->lock.word))
			holders_become_user(&set->tracked);
	}
	release_block(block);
}

void holders_name_child(struct tracked *tracked)
{
	struct holders *holders = tracked->holders;
	bool is_counted = holders && tracked->descriptors > 0;
	tracked->holding = is_counted ? HOLDING_UNNAMED : HOLDING_NONE;
	if (is_counted && replace_named(holders, 0, (uint32_t)process_id())) {
		tracked->holding = HOLDING_NAMED;
		holders->unnamed--;
	}
}

HOT void holders_leave(struct tracked *tracked)
{
	struct holders *holders = tracked->holders;
	if (!holders)
		return;
	enum holding holding = atomic_exchange(&tracked->holding, HOLDING_NONE);
	if (holding == HOLDING_NAMED)
		replace_named(holders, (uint32_t)process_id(), 0);
	else if (holding == HOLDING_UNNAMED)
		holders->unnamed--;
	replace_id(&holders->user, (uint32_t)process_id(), 0);
}

void holders_rejoin(struct tracked *tracked)
{
	if (tracked->holders && tracked->descriptors > 0 && tracked->holding == HOLDING_NONE) {
		tracked->holders->unnamed++;
		holders_name_child(tracked);
	}
}

HOT void holders_release(struct tracked *tracked)
{
	holders_leave(tracked);
	release_block(tracked->holders_block);
}

bool holders_include_others(const struct tracked *tracked)
{
	struct holders *holders = tracked->holders;
	/* Read in this order, since a child enters `named` before it decrements `unnamed`. */
	return holders && (holders->unnamed > (tracked->holding == HOLDING_UNNAMED) || forget_dead(holders));
}

bool holders_become_user(struct tracked *tracked)
{
	struct holders *holders = tracked->holders;
	uint32_t me = (uint32_t)process_id(), user = holders ? holders->user : me;
	return user == me ||
	       ((!user || is_known_to_be_dead(user)) && (replace_id(&holders->user, user, me) || holders->user == me));
}

bool holders_have_other_user(const struct tracked *tracked)
{
	const struct holders *holders = tracked->holders;
	uint32_t user = holders ? holders->user : 0;
	return user && user != (uint32_t)process_id() && !is_known_to_be_dead(user);
}

void holders_become_registrar(struct tracked *tracked)
{
	_Atomic uint32_t *registrar = &tracked->holders->registrar;
	uint32_t me = (uint32_t)process_id();
	if (!replace_id(registrar, 0, me) && *registrar != me)
		*registrar = SEVERAL_PROCESSES;
}

bool holders_have_other_registrar(const struct tracked *tracked)
{
	const struct holders *holders = tracked->holders;
	uint32_t registrar = holders ? holders->registrar : 0;
	return registrar && registrar != (uint32_t)process_id();
}
