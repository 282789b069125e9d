#include "steps.h"

#include "actors.h"

#include <signal.h>
#include <unistd.h>

enum { PAUSE_US = 130000 }; /* long enough for unread bytes to return to TCP */

int idle_actor(const struct tracker *tracker, int process, unsigned preferred_thread)
{
	if (!tracker->processes[process].is_alive || tracker->processes[process].is_stopped)
		return NONE;
	for (unsigned i = 0; i < THREADS; i++) {
		int actor = process * THREADS + (int)((preferred_thread + i) % THREADS);
		if (!tracker->is_blocked[actor])
			return actor;
	}
	return NONE;
}

struct order order_for(const struct context *context, enum verb verb)
{
	return (struct order){ .verb = verb, .form = context->step->form, .slot = context->place.slot };
}

bool ending_would_race(const struct context *context)
{
	unsigned both = 3U << (context->step->end & ~1);
	for (int actor = 0; actor < ACTORS; actor++)
		if ((tracker_ends_awaited_by(context->tracker, actor) & both) == both)
			return true;
	return tracker_ends_awaited_twice(context->tracker) & both;
}

bool peer_is_awaited_twice(const struct context *context)
{
	return tracker_ends_awaited_twice(context->tracker) & 1U << (context->step->end ^ 1);
}

bool may_hand_over(const struct context *context, unsigned ends)
{
	for (const struct process *other = context->tracker->processes; other < context->tracker->processes + PROCESSES;
	     other++)
		for (int end = 0; end < ENDS && other->is_stopped; end++)
			if (ends & 1U << end && tracker_ends_of_process(other, false) & 1U << (end ^ 1))
				return false;
	context->run->awaits_replay |= ends != 0;
	return true;
}

bool may_use_form(const struct context *context, enum verb verb, unsigned form)
{
	return !(form_of(verb, form)->traits & USES_STDIO) || may_hand_over(context, 1U << context->step->end);
}

static void step_signal(struct run *run, const struct step *step)
{
	for (unsigned i = 0; i < ACTORS; i++) {
		int actor = (int)((step->choice + i) % ACTORS), signal = step->thread ? SIGUSR1 : SIGUSR2;
		if (run->tracker.is_blocked[actor] && !run->tracker.processes[actor / THREADS].is_stopped) {
			run_note(run, actor, signal == SIGUSR1 ? " gets a signal" : " gets a signal with SA_RESTART",
			         true);
			actors_signal(actor, signal);
			run_collect_released(run, actor, signal);
			return;
		}
	}
}

static void play_on_descriptor(struct run *run, const struct step *step)
{
	static void (*const players[ACTIONS])(const struct context *) = {
		[STEP_WRITE] = step_write,         [STEP_READ] = step_read,
		[STEP_FLOOD] = step_flood,         [STEP_POLL] = step_poll,
		[STEP_EPOLL_CTL] = step_epoll_ctl, [STEP_EPOLL_WAIT] = step_epoll_wait,
		[STEP_QUERY] = step_query,         [STEP_SET] = step_set,
		[STEP_SHUTDOWN] = step_shutdown,   [STEP_DUP] = step_dup,
		[STEP_PASS] = step_pass,           [STEP_CLOSE] = step_close,
		[STEP_FORK] = step_fork,           [STEP_EXEC] = step_exec,
		[STEP_EXIT] = step_exit,           [STEP_KILL] = step_kill,
		[STEP_STOP] = step_stop,           [STEP_BACKLOG] = step_backlog,
	};
	struct tracker *tracker = &run->tracker;
	struct place places[PROCESSES * SLOTS];
	int count = tracker_holders(tracker, step->end, places);
	if (!count)
		return;
	struct place place = places[step->holder % (unsigned)count];
	int actor = idle_actor(tracker, place.process, step->thread);
	if (actor != NONE)
		players[step->action](&(struct context){ run, tracker, step, place, &tracker->processes[place.process],
		                                         &tracker->ends[step->end], actor });
}

/* A connection that is ending stays on TCP, so it is replaced by a new one. */
static void retire_connection(struct run *run, const struct step *step)
{
	struct step closing = { .action = STEP_CLOSE, .thread = step->thread };
	for (int side = 0; side < 2 && run->tracker.ends[step->end].is_ending; side++) {
		closing.end = step->end ^ side;
		for (int left = tracker_holders(&run->tracker, closing.end, NULL); left > 0; left--) {
			int lines_before = run->transcript.length;
			play_on_descriptor(run, &closing);
			if (run->transcript.length > lines_before)
				run_collect_released(run, NONE, 0);
		}
	}
}

void play_step(struct run *run, const struct step *step)
{
	int lines_before = run->transcript.length;
	run->step = step->number;
	if (step->action == STEP_SIGNAL) {
		step_signal(run, step);
		return;
	}
	if (step->action == STEP_CONNECT) {
		retire_connection(run, step);
		step_connect(run, step);
	} else if (step->action == STEP_STOP && stopped_process(&run->tracker) != NONE) {
		end_stop(run, step->choice % 4 == 0);
	} else if (step->action == STEP_FLIP_OTHER) {
		run_note(run, NONE, "the eventfd flips", true);
		actors_flip_other();
	} else if (step->action == STEP_PAUSE) {
		run_note(run, NONE, "130 ms pass", true);
		if (run->reference)
			usleep(PAUSE_US);
	} else {
		play_on_descriptor(run, step);
	}
	if (run->transcript.length > lines_before)
		run_collect_released(run, NONE, 0);
}

static void finish(const struct tracker *tracker)
{
	for (int process = 0; process < PROCESSES; process++) {
		struct order order = { .verb = DO_FINISH };
		for (int slot = 0; slot < SLOTS; slot++)
			order.argument |= (tracker->processes[process].slots[slot].end != NONE) << slot;
		int actor = idle_actor(tracker, process, 0);
		if (actor != NONE) {
			actors_order(actor, &order);
			actors_await(actor, false, 0);
		}
	}
}

void play_script(struct run *run, const struct script *script)
{
	run->transcript.length = run->step = 0;
	run->tally = (struct tally){ 0 };
	run->has_failed = run->is_over = run->awaits_replay = false;
	tracker_start(&run->tracker);
	run_note(run, NONE, "p0 and p1 start", actors_start(run->preload, run->hang_timeout_ms));
	for (int i = 0; i < script->length && !run->is_over; i++)
		play_step(run, &script->steps[i]);
	if (!run->has_failed)
		finish(&run->tracker);
	actors_kill_all();
}
