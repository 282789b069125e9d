/* The steps that ask about readiness. None looks at an end that is being read: that would be a race for the bytes. */
#include "edges.h"
#include "steps.h"

static void wait_for(const struct cue *cue, struct order order)
{
	order.slot = NONE;
	/* A process keeps one thread awake, so that the script can go on. */
	if (order.timeout_ms == FOREVER &&
	    idle_actor(cue->ledger, cue->place.process, (unsigned)cue->actor + 1) == cue->actor)
		order.timeout_ms = 0;
	if (order.timeout_ms == FOREVER)
		run_start(cue->run, cue->actor, order);
	else
		run_call(cue->run, cue->actor, order);
}

void step_poll(const struct cue *cue)
{
	struct order order = order_for(cue, DO_POLL);
	unsigned wanted = cue->step->choice | 1U << cue->place.slot;
	for (int slot = 0; slot < SLOTS; slot++) {
		int end = cue->process->slots[slot].end;
		if (wanted & 1U << slot && end != NONE && !(ledger_ends_read(cue->ledger) & 1U << end))
			order.argument |= 1 << slot;
	}
	order.flags = cue->step->flags;
	order.timeout_ms = cue->step->timeout_ms;
	wait_for(cue, order);
}

static bool set_is_awaited(const struct cue *cue)
{
	for (int actor = 0; actor < ACTORS; actor++)
		if (cue->ledger->is_blocked[actor] && cue->ledger->orders[actor].verb == DO_EPOLL_WAIT &&
		    cue->ledger->processes[actor / THREADS].set == cue->process->set)
			return true;
	return false;
}

void step_epoll_wait(const struct cue *cue)
{
	const struct epoll_set *set = cue->process->set;
	if (set_is_awaited(cue) || ledger_ends_of_set(set) & ledger_ends_read(cue->ledger))
		return;
	struct order order = order_for(cue, DO_EPOLL_WAIT);
	order.timeout_ms = edges_may_come(cue->ledger, set) ? 0 : cue->step->timeout_ms;
	wait_for(cue, order);
}

/* Whether a new descriptor matches such a registration depends on its number. */
static bool has_orphan(const struct epoll_set *set, int end)
{
	for (int watch = 0; watch < set->count; watch++)
		if (set->watches[watch].end == end && set->watches[watch].is_orphan)
			return true;
	return false;
}

void step_epoll_ctl(const struct cue *cue)
{
	struct epoll_set *set = cue->process->set;
	struct slot *slot = &cue->process->slots[cue->place.slot];
	int end = cue->step->end;
	if (!cue->process->owns_set || is_being_read(cue) ||
	    (slot->watch == NONE && (set->count == WATCHES || has_orphan(set, end))))
		return;
	struct order order = order_for(cue, DO_EPOLL_CTL);
	/* Mostly what can succeed. */
	if (cue->step->choice % 4)
		order.form = slot->watch == NONE ? FORM_ADD : FORM_MOD;
	order.argument = slot->watch == NONE ? set->count : slot->watch;
	order.flags = cue->step->flags;
	const struct outcome *outcome = run_call(cue->run, cue->actor, order);
	if (!outcome || outcome->result < 0)
		return;
	set->count += order.form == FORM_ADD;
	slot->watch = order.form == FORM_DEL ? NONE : order.argument;
	set->watches[order.argument] = (struct watch){
		.end = order.form == FORM_DEL ? NONE : end,
		.events = (uint32_t)order.flags,
		.is_owed_edge = true,
		.may_have_spare = ledger_unread(cue->ledger, end),
	};
}
