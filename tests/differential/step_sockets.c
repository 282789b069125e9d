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
	run->ledger.ends[end] = (struct end){
		.stream = (uint64_t)(2 * run->step + (end & 1)) << 32,
		.is_nonblocking = order.flags & SOCK_NONBLOCK,
	};
	run->ledger.processes[actor / THREADS].slots[order.slot] =
		(struct slot){ end, NONE, order.flags & SOCK_CLOEXEC };
	const struct outcome *outcome = run_call(run, actor, order);
	if (outcome && outcome->result < 0)
		run->has_failed = run->is_over = true;
}

static int some_actor(const struct ledger *ledger, unsigned first_process, unsigned thread)
{
	int actor = NONE;
	for (unsigned i = 0; i < PROCESSES && actor == NONE; i++)
		actor = idle_actor(ledger, (int)((first_process + i) % PROCESSES), thread);
	return actor;
}

void step_connect(struct run *run, const struct step *step)
{
	const struct ledger *ledger = &run->ledger;
	int end = step->end & ~1;
	unsigned first = step->choice >> 8 & 1, shares_process = !(step->choice >> 9 & 3);
	int client = some_actor(ledger, first, step->thread);
	int server = some_actor(ledger, shares_process ? first : first ^ 1, step->thread + 1);
	if (client == NONE || ledger_holders(ledger, end, NULL) || ledger_holders(ledger, end + 1, NULL))
		return;
	int client_slot = ledger_free_slot(ledger, client / THREADS, NONE);
	int server_slot = ledger_free_slot(ledger, server / THREADS, client_slot);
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

void step_query(const struct cue *cue)
{
	struct order order = order_for(cue, DO_QUERY);
	if (cue->step->choice % 2)
		order.form = FORM_PLAIN;
	if (!is_being_read(cue))
		run_call(cue->run, cue->actor, order);
}

void step_set(const struct cue *cue)
{
	struct order order = order_for(cue, DO_SET);
	unsigned traits = form_of(DO_SET, order.form)->traits;
	/* A sleeper sees such a change only if something happens to wake it. */
	if (is_being_read(cue) || ledger_ends_awaited(cue->ledger) & 1U << cue->step->end)
		return;
	order.argument = (int)(cue->step->choice % 3);
	if (traits & SETS_NONBLOCK)
		cue->end->is_nonblocking = order.argument;
	if (traits & SETS_LINGER)
		cue->end->may_linger = order.argument;
	if (traits & BLURS_COUNTS)
		cue->end->is_blurred = true;
	run_call(cue->run, cue->actor, order);
}

void step_shutdown(const struct cue *cue)
{
	if (both_ends_awaited(cue))
		return;
	edges_note_ending(cue->ledger, cue->step->end, cue->step->form != SHUT_RD);
	run_call(cue->run, cue->actor, order_for(cue, DO_SHUTDOWN));
}

void step_dup(const struct cue *cue)
{
	struct order order = order_for(cue, DO_DUP);
	order.argument = ledger_free_slot(cue->ledger, cue->place.process, NONE);
	if (order.argument == NONE)
		return;
	cue->process->slots[order.argument] =
		(struct slot){ cue->step->end, NONE, form_of(DO_DUP, order.form)->traits & SETS_CLOEXEC };
	run_call(cue->run, cue->actor, order);
}

static bool is_in_blocked_call(const struct cue *cue)
{
	for (int actor = cue->place.process * THREADS; actor < (cue->place.process + 1) * THREADS; actor++) {
		const struct order *order = &cue->ledger->orders[actor];
		if (cue->ledger->is_blocked[actor] &&
		    (order->slot == cue->place.slot ||
		     (order->verb == DO_POLL && order->argument & 1 << cue->place.slot)))
			return true;
	}
	return false;
}

void step_close(const struct cue *cue)
{
	if (is_in_blocked_call(cue) || !may_use_form(cue, DO_CLOSE, cue->step->form))
		return;
	run_call(cue->run, cue->actor, order_for(cue, DO_CLOSE));
	ledger_close(cue->ledger, cue->place);
}

void step_pass(const struct cue *cue)
{
	int receiver = some_actor(cue->ledger, cue->step->choice >> 1, cue->step->thread);
	int slot = ledger_free_slot(cue->ledger, receiver / THREADS, NONE);
	if (slot == NONE || !may_hand_over(cue, 1U << cue->step->end))
		return;
	cue->ledger->processes[receiver / THREADS].slots[slot] = (struct slot){ cue->step->end, NONE, false };
	run_call(cue->run, cue->actor, order_for(cue, DO_SEND_FD));
	/* Then, for a moment, no process holds the socket. */
	if (cue->step->choice & 1)
		step_close(cue);
	run_call(cue->run, receiver, (struct order){ .verb = DO_RECEIVE_FD, .slot = slot });
}
