/* The steps in the life of a socket. */
#include "edges.h"
#include "steps.h"

#include <sys/socket.h>

static int socket_flags(unsigned choice)
{
	return (choice & 1 ? SOCK_CLOEXEC : 0) | (choice & 6 ? 0 : SOCK_NONBLOCK);
}

static void open_end(struct run *run, int end, int actor, struct order order)
{
	run->tracker.ends[end] = (struct end){
		.stream = (uint64_t)(2 * run->step + (end & 1)) << 32,
		.is_nonblocking = order.flags & SOCK_NONBLOCK,
	};
	run->tracker.processes[actor / THREADS].slots[order.slot] =
		(struct slot){ end, NONE, order.flags & SOCK_CLOEXEC };
	const struct outcome *outcome = run_call(run, actor, order);
	if (outcome && outcome->result < 0)
		run->has_failed = run->is_over = true;
}

static int some_actor(const struct tracker *tracker, unsigned first_process, unsigned thread)
{
	int actor = NONE;
	for (unsigned i = 0; i < PROCESSES && actor == NONE; i++)
		actor = idle_actor(tracker, (int)((first_process + i) % PROCESSES), thread);
	return actor;
}

void step_connect(struct run *run, const struct step *step)
{
	const struct tracker *tracker = &run->tracker;
	int end = step->end & ~1;
	unsigned first = step->choice >> 8 & 1, shares_process = !(step->choice >> 9 & 3);
	int client = some_actor(tracker, first, step->thread);
	int server = some_actor(tracker, shares_process ? first : first ^ 1, step->thread + 1);
	if (client == NONE || tracker_holders(tracker, end, NULL) || tracker_holders(tracker, end + 1, NULL))
		return;
	int client_slot = tracker_free_slot(tracker, client / THREADS, NONE);
	int server_slot = tracker_free_slot(tracker, server / THREADS, client_slot);
	if (client_slot == NONE || server_slot == NONE)
		return;
	const struct outcome *port =
		run_call(run, server, (struct order){ .verb = DO_LISTEN, .form = step->form, .slot = NONE });
	if (!port)
		return;
	open_end(run, end, client,
	         (struct order){ .verb = DO_CONNECT,
	                         .form = step->form,
	                         .slot = client_slot,
	                         .argument = (int)port->result,
	                         .flags = socket_flags(step->choice) });
	open_end(run, end + 1, server,
	         (struct order){ .verb = DO_ACCEPT, .slot = server_slot, .flags = socket_flags(step->choice >> 3) });
}

void step_query(const struct context *context)
{
	struct order order = order_for(context, DO_QUERY);
	if (context->step->choice % 2)
		order.form = FORM_PLAIN;
	if (!is_being_read(context))
		run_call(context->run, context->actor, order);
}

void step_set(const struct context *context)
{
	struct order order = order_for(context, DO_SET);
	unsigned traits = form_of(DO_SET, order.form)->traits;
	/* A sleeper sees such a change only if something happens to wake it. */
	if (is_being_read(context) || tracker_ends_awaited(context->tracker) & 1U << context->step->end)
		return;
	order.argument = (int)(context->step->choice % 3);
	if (traits & SETS_NONBLOCK)
		context->end->is_nonblocking = order.argument;
	if (traits & SETS_LINGER)
		context->end->may_linger = order.argument;
	if (traits & HIDES_UNREAD)
		context->end->may_hide_unread = true;
	run_call(context->run, context->actor, order);
}

void step_shutdown(const struct context *context)
{
	if (ending_would_race(context))
		return;
	edges_note_ending(context->tracker, context->step->end, context->step->form != SHUT_RD);
	run_call(context->run, context->actor, order_for(context, DO_SHUTDOWN));
}

void step_dup(const struct context *context)
{
	struct order order = order_for(context, DO_DUP);
	order.argument = tracker_free_slot(context->tracker, context->place.process, NONE);
	if (order.argument == NONE)
		return;
	context->process->slots[order.argument] =
		(struct slot){ context->step->end, NONE, form_of(DO_DUP, order.form)->traits & SETS_CLOEXEC };
	run_call(context->run, context->actor, order);
}

static bool is_in_blocked_call(const struct context *context)
{
	for (int actor = context->place.process * THREADS; actor < (context->place.process + 1) * THREADS; actor++) {
		const struct order *order = &context->tracker->orders[actor];
		if (context->tracker->is_blocked[actor] &&
		    (order->slot == context->place.slot ||
		     (order->verb == DO_POLL && order->argument & 1 << context->place.slot)))
			return true;
	}
	return false;
}

/* A member whose descriptor closes while the socket stays open can never be changed again. So the kernel alone must
 * report it from then on, which makes the set a foreign reader. */
static bool may_orphan_member(const struct context *context)
{
	return context->process->slots[context->place.slot].watch == NONE ||
	       tracker_holders(context->tracker, context->step->end, NULL) == 1 ||
	       may_hand_over(context, 1U << context->step->end);
}

void step_close(const struct context *context)
{
	if (is_in_blocked_call(context) || peer_is_awaited_twice(context) ||
	    !may_use_form(context, DO_CLOSE, context->step->form) || !may_orphan_member(context))
		return;
	run_call(context->run, context->actor, order_for(context, DO_CLOSE));
	tracker_close(context->tracker, context->place);
}

void step_pass(const struct context *context)
{
	int receiver = some_actor(context->tracker, context->step->choice >> 1, context->step->thread);
	int slot = tracker_free_slot(context->tracker, receiver / THREADS, NONE);
	if (slot == NONE || !may_hand_over(context, 1U << context->step->end))
		return;
	context->tracker->processes[receiver / THREADS].slots[slot] = (struct slot){ context->step->end, NONE, false };
	run_call(context->run, context->actor, order_for(context, DO_SEND_FD));
	/* Then, for a moment, no process holds the socket. */
	if (context->step->choice & 1)
		step_close(context);
	run_call(context->run, receiver, (struct order){ .verb = DO_RECEIVE_FD, .slot = slot });
}
