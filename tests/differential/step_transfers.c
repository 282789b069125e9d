/* The steps that move bytes. */
#include "edges.h"
#include "steps.h"

#include <sys/socket.h>

enum { UNREAD_MAX = 48 * 1024 }; /* how much more TCP takes is not specified */
/* More than a ring holds, and well within what the send buffer of a loopback connection starts with. */
enum { BACKLOG_MIN = 300 * 1024, BACKLOG_MAX = FLOOD_MAX - UNREAD_MAX };

static size_t at_most(size_t size, uint64_t limit)
{
	return size < limit ? size : (size_t)limit;
}

static struct order transfer_for(const struct context *context, enum verb verb, unsigned form)
{
	struct order order = order_for(context, verb);
	unsigned traits = form_of(verb, form)->traits;
	order.form = form;
	order.size = context->step->size;
	order.flags = context->step->flags & (traits & TAKES_FLAGS ? ~0 : traits & TAKES_NOWAIT ? MSG_DONTWAIT : 0);
	return order;
}

void step_write(const struct context *context)
{
	/* A thread that is woken by the first of two events may or may not see the second. */
	bool may_wake = tracker_any_blocked(context->tracker);
	bool is_batch = form_of(DO_WRITE, context->step->form)->traits & IS_BATCH;
	struct order order = transfer_for(context, DO_WRITE, is_batch && may_wake ? FORM_PLAIN : context->step->form);
	if (may_wake)
		order.flags &= ~MSG_OOB;
	if (tracker_unread(context->tracker, context->step->end ^ 1) + order.size > UNREAD_MAX ||
	    peer_is_awaited_twice(context) || (context->end->is_ending && ending_would_race(context)) ||
	    !may_use_form(context, DO_WRITE, order.form))
		return;
	order.offset = context->end->stream + context->end->written;
	if (order.flags & MSG_OOB)
		context->tracker->ends[context->step->end ^ 1].may_hide_unread = true;
	run_call(context->run, context->actor, order);
}

/* stdio has the bytes only once their sender has run, which a busy machine can delay for any time. So the stream is
 * opened by a read of nothing, and the other processes get their turn before the real read. */
static void open_stream(const struct context *context, struct order read)
{
	read.size = 0;
	run_call(context->run, context->actor, read);
	run_collect_released(context->run, NONE, 0);
}

void step_read(const struct context *context)
{
	if (is_being_read(context))
		return;
	uint64_t readable = context->end->may_hide_unread ? 0 : tracker_unread(context->tracker, context->step->end);
	struct order order = transfer_for(context, DO_READ, context->step->form);
	if (form_of(DO_READ, order.form)->traits & IS_UNUSUAL) {
		uint64_t delivered = context->tracker->ends[context->step->end ^ 1].delivered;
		order.size = at_most(order.size,
		                     readable && delivered > context->end->read ? delivered - context->end->read : 0);
		if (!order.size || !may_use_form(context, DO_READ, order.form))
			return;
		if (form_of(DO_READ, order.form)->traits & USES_STDIO)
			open_stream(context, order);
		run_call(context->run, context->actor, order);
		return;
	}
	order.timeout_ms = context->step->timeout_ms > 0 ? context->step->timeout_ms : 0;
	bool waits_for_all = order.flags & MSG_WAITALL;
	if (order.timeout_ms || order.flags & MSG_DONTWAIT || context->end->is_nonblocking ||
	    readable >= (waits_for_all && order.size ? order.size : 1)) {
		run_call(context->run, context->actor, order);
		return;
	}
	/* The read would race with a wait for the same bytes. And most reads that would block are left out, or little
	 * else could happen. */
	if (tracker_ends_awaited(context->tracker) & 1U << context->step->end ||
	    (context->step->timeout_ms != FOREVER && !context->end->is_ending))
		return;
	/* How much of a write has arrived when it wakes a reader is not specified. */
	if (!waits_for_all)
		order.size = at_most(order.size, 1);
	run_start(context->run, context->actor, order);
}

/* More than any buffer holds, so the writer must wait for the reader, which takes it all. */
void step_flood(const struct context *context)
{
	int peer = context->step->end ^ 1;
	const struct end *far = &context->tracker->ends[peer];
	struct place places[PROCESSES * SLOTS];
	if (tracker_any_blocked(context->tracker) || far->is_ending || far->may_hide_unread || far->is_nonblocking ||
	    context->end->is_nonblocking || !tracker_holders(context->tracker, peer, places))
		return;
	int reader = idle_actor(context->tracker, places[0].process, context->step->thread + 1);
	if (reader == NONE)
		return;
	struct order write = order_for(context, DO_WRITE);
	write.size = UNREAD_MAX + context->step->choice % (FLOOD_MAX - 2 * UNREAD_MAX);
	write.offset = context->end->stream + context->end->written;
	struct order read = { .verb = DO_READ, .form = FORM_RECV, .slot = places[0].slot, .flags = MSG_WAITALL };
	read.size = write.size + tracker_unread(context->tracker, peer);
	run_order(context->run, context->actor, write);
	run_order(context->run, reader, read);
	run_collect(context->run, context->actor);
	run_collect(context->run, reader);
	edges_note_flood(context->tracker, context->step->end);
}

/* Plays an event at either end, whose result does not depend on how much of the backlog has arrived. */
static void play_during_backlog(const struct context *context, unsigned choice)
{
	static const struct {
		enum action action;
		enum verb verb;
		bool is_readers;
	} interludes[] = {
		{ STEP_STOP, DO_FINISH, false },  { STEP_KILL, DO_FINISH, false }, { STEP_EXIT, DO_EXIT, false },
		{ STEP_CLOSE, DO_FINISH, false }, { STEP_EXEC, DO_EXEC, false },   { STEP_SHUTDOWN, DO_FINISH, false },
		{ STEP_FORK, DO_FORK, true },     { STEP_EXEC, DO_EXEC, true },    { STEP_PASS, DO_FINISH, true },
	};
	size_t index = choice % 12;
	if (index >= sizeof interludes / sizeof *interludes)
		return;
	struct step step = *context->step;
	step.action = interludes[index].action;
	step.end ^= interludes[index].is_readers;
	step.form = step.action == STEP_SHUTDOWN ? SHUT_WR : choice / 12 % form_count(interludes[index].verb);
	play_step(context->run, &step);
}

static void drain_backlog(struct run *run, int end)
{
	struct place places[PROCESSES * SLOTS];
	int count = tracker_holders(&run->tracker, end, places);
	if (!count)
		return;
	struct place place = places[count - 1];
	if (run->tracker.processes[place.process].is_stopped)
		end_stop(run, false);
	run_call(run, place.process * THREADS,
	         (struct order){ .verb = DO_DRAIN, .slot = place.slot, .size = tracker_unread(&run->tracker, end) });
}

/* A large write that nobody reads yet. TCP keeps much of it in the send queue, which a reset would discard, so the
 * writer first reads its own bytes, and has no linger. */
void step_backlog(const struct context *context)
{
	int end = context->step->end;
	if (tracker_any_blocked(context->tracker) || context->end->is_ending || context->end->may_linger ||
	    context->end->may_hide_unread || context->tracker->ends[end ^ 1].may_hide_unread)
		return;
	if (tracker_unread(context->tracker, end))
		drain_backlog(context->run, end);
	struct order write = order_for(context, DO_WRITE);
	write.size = BACKLOG_MIN + context->step->choice % (BACKLOG_MAX - BACKLOG_MIN);
	write.offset = context->end->stream + context->end->written;
	context->tracker->has_backlog = true;
	run_call(context->run, context->actor, write);
	edges_note_flood(context->tracker, end);
	for (int shift = 0; shift < 16 && !context->run->is_over; shift += 8)
		play_during_backlog(context, context->step->choice >> 16 >> shift & 0xff);
	context->tracker->has_backlog = false;
	drain_backlog(context->run, end ^ 1);
}
