/* The steps that ask about readiness. None looks at an end that is being read: that would be a race for the bytes. */
#include "edges.h"
#include "steps.h"

static void wait_for(const struct context *context, struct order order)
{
	order.slot = NONE;
	/* A process keeps one thread awake, so that the script can go on. */
	if (order.timeout_ms == FOREVER &&
	    idle_actor(context->tracker, context->place.process, (unsigned)context->actor + 1) == context->actor)
		order.timeout_ms = 0;
	if (order.timeout_ms == FOREVER)
		run_start(context->run, context->actor, order);
	else
		run_call(context->run, context->actor, order);
}

void step_poll(const struct context *context)
{
	struct order order = order_for(context, DO_POLL);
	unsigned wanted = context->step->choice | 1U << context->place.slot;
	for (int slot = 0; slot < SLOTS; slot++) {
		int end = context->process->slots[slot].end;
		if (wanted & 1U << slot && end != NONE && !(tracker_ends_read(context->tracker) & 1U << end))
			order.argument |= 1 << slot;
	}
	order.flags = context->step->flags;
	order.timeout_ms = context->step->timeout_ms;
	wait_for(context, order);
}

static bool set_is_awaited(const struct context *context)
{
	for (int actor = 0; actor < ACTORS; actor++)
		if (context->tracker->is_blocked[actor] && context->tracker->orders[actor].verb == DO_EPOLL_WAIT &&
		    context->tracker->processes[actor / THREADS].set == context->process->set)
			return true;
	return false;
}

void step_epoll_wait(const struct context *context)
{
	const struct epoll_set *set = context->process->set;
	if (set_is_awaited(context) || tracker_ends_of_set(set) & tracker_ends_read(context->tracker))
		return;
	struct order order = order_for(context, DO_EPOLL_WAIT);
	order.timeout_ms = edges_may_come(context->tracker, set) ? 0 : context->step->timeout_ms;
	wait_for(context, order);
}

/* Whether a new descriptor matches such a registration depends on its number. */
static bool has_orphan(const struct epoll_set *set, int end)
{
	for (int watch = 0; watch < set->count; watch++)
		if (set->watches[watch].end == end && set->watches[watch].is_orphan)
			return true;
	return false;
}

void step_epoll_ctl(const struct context *context)
{
	struct epoll_set *set = context->process->set;
	struct slot *slot = &context->process->slots[context->place.slot];
	int end = context->step->end;
	if (!context->process->owns_set || is_being_read(context) ||
	    (slot->watch == NONE && (set->count == WATCHES || has_orphan(set, end))))
		return;
	struct order order = order_for(context, DO_EPOLL_CTL);
	/* Mostly what can succeed. */
	if (context->step->choice % 4)
		order.form = slot->watch == NONE ? FORM_ADD : FORM_MOD;
	order.argument = slot->watch == NONE ? set->count : slot->watch;
	order.flags = context->step->flags;
	const struct outcome *outcome = run_call(context->run, context->actor, order);
	if (!outcome || outcome->result < 0)
		return;
	set->count += order.form == FORM_ADD;
	slot->watch = order.form == FORM_DEL ? NONE : order.argument;
	set->watches[order.argument] = (struct watch){
		.end = order.form == FORM_DEL ? NONE : end,
		.events = (uint32_t)order.flags,
		.is_owed_edge = true,
		.may_have_spare = tracker_unread(context->tracker, end),
	};
}
