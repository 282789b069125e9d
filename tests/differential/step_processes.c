/* The steps in the life of a process. */
#include "actors.h"
#include "steps.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

static struct order process_order(const struct context *context, enum verb verb)
{
	return (struct order){ .verb = verb, .form = context->step->form, .slot = NONE };
}

void step_fork(const struct context *context)
{
	struct tracker *tracker = context->tracker;
	struct order order = process_order(context, DO_FORK);
	while (order.argument < PROCESSES && tracker->processes[order.argument].was_started)
		order.argument++;
	if (order.argument == PROCESSES || tracker->set_count == EPOLL_SETS)
		return;
	int child = order.argument;
	unsigned traits = form_of(DO_FORK, order.form)->traits;
	if (traits & RUNS_ANEW && !may_hand_over(context, tracker_ends_of_process(context->process, true)))
		return;
	actors_expect(child, context->place.process);
	run_call(context->run, context->actor, order);
	/* Even if the run is over, since only a child that has started can be ended. */
	run_note(context->run, NONE, "the child starts", actors_await_start(child));
	tracker->processes[child] = *context->process;
	tracker->processes[child].owns_set = false;
	for (int slot = 0; slot < SLOTS; slot++)
		tracker->processes[child].slots[slot].watch = NONE;
	if (!(traits & SHARES_EPOLL))
		tracker_give_new_set(tracker, child);
	if (traits & RUNS_ANEW)
		tracker_close_all(tracker, child, true);
}

static bool waits_for_all(const struct tracker *tracker, int process)
{
	for (int actor = process * THREADS; actor < (process + 1) * THREADS; actor++)
		if (tracker->is_blocked[actor] && tracker->orders[actor].verb == DO_READ &&
		    tracker->orders[actor].flags & MSG_WAITALL)
			return true;
	return false;
}

/* A process closes its sockets one by one, which a wait on several could catch half-way. And whether a reader has
 * taken its bytes decides between an end and a reset. */
static bool may_close_many(const struct tracker *tracker, int process)
{
	for (int actor = 0; actor < ACTORS; actor++) {
		unsigned ends = tracker_ends_awaited_by(tracker, actor);
		if (actor / THREADS != process && (ends & (ends - 1)))
			return false;
	}
	return !waits_for_all(tracker, process) && !tracker_ends_awaited_twice(tracker);
}

static void forget_threads(struct tracker *tracker, int process)
{
	for (int thread = 0; thread < THREADS; thread++)
		tracker->is_blocked[process * THREADS + thread] = false;
}

void step_exec(const struct context *context)
{
	if (!may_close_many(context->tracker, context->place.process) || context->tracker->set_count == EPOLL_SETS ||
	    !may_hand_over(context, tracker_ends_of_process(context->process, true)))
		return;
	actors_expect(context->place.process, context->place.process);
	run_order(context->run, context->actor, process_order(context, DO_EXEC));
	run_note(context->run, context->actor, "", actors_await_start(context->place.process));
	forget_threads(context->tracker, context->place.process);
	tracker_close_all(context->tracker, context->place.process, true);
	tracker_give_new_set(context->tracker, context->place.process);
}

static void forget_process(struct tracker *tracker, int process)
{
	forget_threads(tracker, process);
	tracker_close_all(tracker, process, false);
	tracker->processes[process].is_alive = tracker->processes[process].is_stopped = false;
}

void step_exit(const struct context *context)
{
	if (!may_close_many(context->tracker, context->place.process))
		return;
	run_order(context->run, context->actor, process_order(context, DO_EXIT));
	run_note(context->run, context->actor, "", actors_await_exit(context->place.process));
	forget_process(context->tracker, context->place.process);
}

/* Under shunt, a process that is stopped or killed inside a read may hold up or reset others that share the end. */
static bool reads_shared_end(const struct tracker *tracker, int process)
{
	unsigned shared = 0;
	for (int other = 0; other < PROCESSES; other++)
		shared |= other == process ? 0 : tracker_ends_of_process(&tracker->processes[other], false);
	for (int actor = process * THREADS; actor < (process + 1) * THREADS; actor++)
		if (tracker->is_blocked[actor] && tracker->orders[actor].verb == DO_READ &&
		    shared & 1U << tracker->processes[process].slots[tracker->orders[actor].slot].end)
			return true;
	return false;
}

static void note_new_state(struct run *run, int process, const char *state, bool went_well)
{
	char text[32];
	snprintf(text, sizeof text, "p%d is %s", process, state);
	run_note(run, NONE, text, went_well);
}

static bool try_to_kill(struct run *run, int process)
{
	if (!may_close_many(&run->tracker, process) || reads_shared_end(&run->tracker, process))
		return false;
	actors_signal_process(process, SIGKILL);
	note_new_state(run, process, "killed", actors_await_exit(process));
	forget_process(&run->tracker, process);
	return true;
}

void step_kill(const struct context *context)
{
	try_to_kill(context->run, context->place.process);
}

void step_stop(const struct context *context)
{
	int process = context->place.process;
	/* Linux cuts a read for all of its buffer short at a stop, which POSIX does not sanction. Under shunt it goes
	 * on. */
	if (reads_shared_end(context->tracker, process) || waits_for_all(context->tracker, process))
		return;
	/* A stop interrupts some calls, but only once they sleep. */
	bool is_idle = !tracker_any_blocked(context->tracker) || actors_await_idle();
	actors_signal_process(process, SIGSTOP);
	note_new_state(context->run, process, "stopped", is_idle && actors_await_stop(process));
	context->process->is_stopped = true;
}

int stopped_process(const struct tracker *tracker)
{
	for (int process = 0; process < PROCESSES; process++)
		if (tracker->processes[process].is_stopped)
			return process;
	return NONE;
}

void end_stop(struct run *run, bool kills)
{
	int process = stopped_process(&run->tracker);
	if (kills && try_to_kill(run, process))
		return;
	actors_signal_process(process, SIGCONT);
	note_new_state(run, process, "continued", true);
	run->tracker.processes[process].is_stopped = false;
}
