/* The steps in the life of a process. */
#include "cast.h"
#include "steps.h"

#include <signal.h>
#include <stdio.h>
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
	if (traits & RUNS_ANEW && !may_hand_over(cue, ledger_ends_of_process(cue->process, true)))
		return;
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

static bool waits_for_all(const struct ledger *ledger, int process)
{
	for (int actor = process * THREADS; actor < (process + 1) * THREADS; actor++)
		if (ledger->is_blocked[actor] && ledger->orders[actor].verb == DO_READ &&
		    ledger->orders[actor].flags & MSG_WAITALL)
			return true;
	return false;
}

/* A process closes its sockets one by one, which a wait on several could catch half-way. And whether a reader has
 * taken its bytes decides between an end and a reset. */
static bool may_close_many(const struct ledger *ledger, int process)
{
	for (int actor = 0; actor < ACTORS; actor++) {
		unsigned ends = ledger_ends_awaited_by(ledger, actor);
		if (actor / THREADS != process && (ends & (ends - 1)))
			return false;
	}
	return !waits_for_all(ledger, process);
}

static void forget_threads(struct ledger *ledger, int process)
{
	for (int thread = 0; thread < THREADS; thread++)
		ledger->is_blocked[process * THREADS + thread] = false;
}

void step_exec(const struct cue *cue)
{
	if (!may_close_many(cue->ledger, cue->place.process) || cue->ledger->set_count == EPOLL_SETS ||
	    !may_hand_over(cue, ledger_ends_of_process(cue->process, true)))
		return;
	cast_expect(cue->place.process, cue->place.process);
	run_order(cue->run, cue->actor, process_order(cue, DO_EXEC));
	run_note(cue->run, cue->actor, "", cast_await_start(cue->place.process));
	forget_threads(cue->ledger, cue->place.process);
	ledger_close_all(cue->ledger, cue->place.process, true);
	ledger_give_new_set(cue->ledger, cue->place.process);
}

static void bury(struct ledger *ledger, int process)
{
	forget_threads(ledger, process);
	ledger_close_all(ledger, process, false);
	ledger->processes[process].is_alive = ledger->processes[process].is_stopped = false;
}

void step_exit(const struct cue *cue)
{
	if (!may_close_many(cue->ledger, cue->place.process))
		return;
	run_order(cue->run, cue->actor, process_order(cue, DO_EXIT));
	run_note(cue->run, cue->actor, "", cast_await_exit(cue->place.process));
	bury(cue->ledger, cue->place.process);
}

/* Under shunt, a process that is stopped or killed inside a read may hold up or reset others that share the end. */
static bool reads_shared_end(const struct ledger *ledger, int process)
{
	unsigned shared = 0;
	for (int other = 0; other < PROCESSES; other++)
		shared |= other == process ? 0 : ledger_ends_of_process(&ledger->processes[other], false);
	for (int actor = process * THREADS; actor < (process + 1) * THREADS; actor++)
		if (ledger->is_blocked[actor] && ledger->orders[actor].verb == DO_READ &&
		    shared & 1U << ledger->processes[process].slots[ledger->orders[actor].slot].end)
			return true;
	return false;
}

static void note_fate(struct run *run, int process, const char *fate, bool went_well)
{
	char text[32];
	snprintf(text, sizeof text, "p%d is %s", process, fate);
	run_note(run, NONE, text, went_well);
}

static bool try_to_kill(struct run *run, int process)
{
	if (!may_close_many(&run->ledger, process) || reads_shared_end(&run->ledger, process))
		return false;
	cast_signal_process(process, SIGKILL);
	note_fate(run, process, "killed", cast_await_exit(process));
	bury(&run->ledger, process);
	return true;
}

void step_kill(const struct cue *cue)
{
	try_to_kill(cue->run, cue->place.process);
}

void step_stop(const struct cue *cue)
{
	int process = cue->place.process;
	/* Linux cuts a read for all of its buffer short at a stop, which POSIX does not sanction. Under shunt it goes
	 * on. */
	if (reads_shared_end(cue->ledger, process) || waits_for_all(cue->ledger, process))
		return;
	/* A stop interrupts some calls, but only once they sleep. */
	bool has_rested = !ledger_any_blocked(cue->ledger) || cast_await_rest();
	cast_signal_process(process, SIGSTOP);
	note_fate(cue->run, process, "stopped", has_rested && cast_await_stop(process));
	cue->process->is_stopped = true;
}

int stopped_process(const struct ledger *ledger)
{
	for (int process = 0; process < PROCESSES; process++)
		if (ledger->processes[process].is_stopped)
			return process;
	return NONE;
}

void end_stop(struct run *run, bool kills)
{
	int process = stopped_process(&run->ledger);
	if (kills && try_to_kill(run, process))
		return;
	cast_signal_process(process, SIGCONT);
	note_fate(run, process, "continued", true);
	run->ledger.processes[process].is_stopped = false;
}
