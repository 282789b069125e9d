/* The steps in the life of a process. */
#include "cast.h"
#include "steps.h"

#include <sys/socket.h>

static struct order process_order(const struct cue *cue, enum verb verb)
{
	return (struct order){ .verb = verb, .form = cue->step->form, .slot = NONE };
}

void step_fork(const struct cue *cue)
{
	struct ledger *ledger = cue->ledger;
	struct order order = process_order(cue, DO_FORK);
	while (order.argument < PROCESSES && ledger->processes[order.argument].was_started)
		order.argument++;
	if (order.argument == PROCESSES || ledger->set_count == EPOLL_SETS)
		return;
	int child = order.argument;
	unsigned traits = form_of(DO_FORK, order.form)->traits;
	cast_expect(child, cue->place.process);
	run_call(cue->run, cue->actor, order);
	/* Even if the run is over, since only a child that has started can be ended. */
	run_note(cue->run, NONE, "the child starts", cast_await_start(child));
	ledger->processes[child] = *cue->process;
	ledger->processes[child].owns_set = false;
	for (int slot = 0; slot < SLOTS; slot++)
		ledger->processes[child].slots[slot].watch = NONE;
	if (!(traits & SHARES_EPOLL))
		ledger_give_new_set(ledger, child);
	if (traits & RUNS_ANEW)
		ledger_close_all(ledger, child, true);
}

/* A process closes its sockets one by one, which a wait on several could catch half-way. And whether a reader has
 * taken its bytes decides between an end and a reset. */
static bool may_close_many(const struct cue *cue)
{
	for (int actor = 0; actor < ACTORS; actor++) {
		unsigned ends = ledger_ends_awaited_by(cue->ledger, actor);
		const struct order *order = &cue->ledger->orders[actor];
		if (actor / THREADS != cue->place.process
		            ? ends & (ends - 1)
		            : cue->ledger->is_blocked[actor] && order->verb == DO_READ && order->flags & MSG_WAITALL)
			return false;
	}
	return true;
}

static void forget_threads(const struct cue *cue)
{
	for (int thread = 0; thread < THREADS; thread++)
		cue->ledger->is_blocked[cue->place.process * THREADS + thread] = false;
}

void step_exec(const struct cue *cue)
{
	if (!may_close_many(cue) || cue->ledger->set_count == EPOLL_SETS)
		return;
	cast_expect(cue->place.process, cue->place.process);
	run_order(cue->run, cue->actor, process_order(cue, DO_EXEC));
	run_note(cue->run, cue->actor, "", cast_await_start(cue->place.process));
	forget_threads(cue);
	ledger_close_all(cue->ledger, cue->place.process, true);
	ledger_give_new_set(cue->ledger, cue->place.process);
}

static void bury(const struct cue *cue)
{
	forget_threads(cue);
	ledger_close_all(cue->ledger, cue->place.process, false);
	cue->process->is_alive = false;
}

void step_exit(const struct cue *cue)
{
	if (!may_close_many(cue))
		return;
	run_order(cue->run, cue->actor, process_order(cue, DO_EXIT));
	run_note(cue->run, cue->actor, "", cast_await_exit(cue->place.process));
	bury(cue);
}

/* A reset may now stand for an end, so the runs can no longer be compared call by call. Each survivor reads what is
 * left, and that is the last step. */
void step_kill(const struct cue *cue)
{
	struct ledger *ledger = cue->ledger;
	if (ledger_any_blocked(ledger))
		return;
	bool was_sound[ENDS];
	for (int end = 0; end < ENDS; end++)
		was_sound[end] = !ledger->ends[end].is_ending && !ledger->ends[end].is_blurred;
	char text[] = "p0 is killed";
	text[1] = (char)('0' + cue->place.process);
	cast_kill(cue->place.process);
	run_note(cue->run, NONE, text, cast_await_exit(cue->place.process));
	bury(cue);
	for (int end = 0; end < ENDS; end++) {
		struct place places[PROCESSES * SLOTS];
		if (!was_sound[end] || !ledger->ends[end].is_ending || !ledger_holders(ledger, end, places))
			continue;
		struct order drain = { .verb = DO_DRAIN, .slot = places[0].slot, .size = ledger_unread(ledger, end) };
		drain.offset = ledger->ends[end ^ 1].stream + ledger->ends[end].read;
		run_call(cue->run, places[0].process * THREADS, drain);
	}
	cue->run->is_over = true;
}
