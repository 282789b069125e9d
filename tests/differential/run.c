#include "run.h"

#include "actors.h"
#include "edges.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static struct line *begin_line(struct run *run, int actor, enum line_kind kind)
{
	struct line *line = &run->transcript.lines[run->transcript.length];
	*line = (struct line){ .kind = kind, .actor = actor, .step = run->step };
	if (actor != NONE)
		line_add_call(line, &run->tracker, &run->tracker.orders[actor]);
	return line;
}

static const struct line *reference_line(const struct run *run)
{
	static const struct line past_the_end;
	return run->transcript.length < run->reference->length ? &run->reference->lines[run->transcript.length]
	                                                       : &past_the_end;
}

static void end_line(struct run *run, const struct line *line, bool went_well)
{
	if (!went_well || (run->reference && strcmp(line->text, reference_line(run)->text) != 0))
		run->has_failed = run->is_over = true;
	run->has_hung = !went_well;
	run->transcript.length++;
}

void run_note(struct run *run, int actor, const char *text, bool went_well)
{
	if (run->is_over)
		return;
	struct line *line = begin_line(run, actor, LINE_PLAIN);
	line_add(line, "%s%s", text, went_well ? "" : " never finishes");
	end_line(run, line, went_well);
}

static void count_read(struct run *run, struct end *end, const struct order *order, const struct outcome *outcome)
{
	if (order->flags & (MSG_PEEK | MSG_OOB))
		return;
	end->read += (uint64_t)outcome->result;
	uint64_t from_tcp = outcome->tcp_received < end->read ? outcome->tcp_received : end->read;
	run->tally.bytes_read += (uint64_t)outcome->result;
	run->tally.bytes_read_from_tcp += from_tcp - end->read_from_tcp;
	end->read_from_tcp = from_tcp;
}

static void count_transfer(struct run *run, int actor, const struct outcome *outcome)
{
	const struct order *order = &run->tracker.orders[actor];
	int end = run->tracker.processes[actor / THREADS].slots[order->slot].end;
	if (order->verb != DO_WRITE) {
		count_read(run, &run->tracker.ends[end], order, outcome);
		return;
	}
	run->tracker.ends[end].written += (uint64_t)outcome->result;
	run->tally.writes++;
	run->tally.writes_past_tcp += outcome->bypassed_tcp;
	if (run->tracker.ends[end].is_ending) /* the bytes may meet a reset */
		return;
	run->tracker.ends[end].delivered = run->tracker.ends[end].written;
	edges_note_bytes(&run->tracker, end ^ 1);
}

/* The kernel sets the bits of a reset one by one, and a thread that is being woken may look in between. */
static void normalize_resets(struct outcome *outcome)
{
	for (int index = 0; index < OTHER; index++)
		if (outcome->events[index] & (EPOLLERR | EPOLLHUP))
			outcome->events[index] = EPOLLHUP;
}

static void record(struct run *run, int actor, enum state state, enum line_kind kind)
{
	const struct order *order = &run->tracker.orders[actor];
	struct line *line = begin_line(run, actor, kind);
	run->tracker.is_blocked[actor] = state == STATE_BLOCKED;
	if (state != STATE_DONE) {
		line_add(line, state == STATE_DEAD ? " dies" : kind == LINE_RELEASED ? " stays blocked" : " blocks");
		end_line(run, line, state == STATE_BLOCKED && kind == LINE_BLOCKS);
		return;
	}
	struct outcome outcome = *actors_outcome(actor);
	if (order->verb == DO_EPOLL_WAIT && outcome.result >= 0)
		edges_filter(&run->tracker, run->tracker.processes[actor / THREADS].set, &outcome);
	if ((order->verb == DO_READ || order->verb == DO_DRAIN || order->verb == DO_WRITE) && outcome.result > 0)
		count_transfer(run, actor, &outcome);
	if (kind == LINE_RELEASED) {
		normalize_resets(&outcome);
		line_add(line, " is released");
	}
	line_add_outcome(line, order, &outcome);
	end_line(run, line, true);
}

void run_order(struct run *run, int actor, struct order order)
{
	if (run->is_over)
		return;
	order.has_backlog = run->tracker.has_backlog;
	run->tracker.orders[actor] = order;
	run->tally.calls++;
	actors_order(actor, &order);
}

const struct outcome *run_collect(struct run *run, int actor)
{
	if (!run->is_over)
		record(run, actor, actors_await(actor, false, 0), LINE_PLAIN);
	return run->is_over ? NULL : actors_outcome(actor);
}

const struct outcome *run_call(struct run *run, int actor, struct order order)
{
	run_order(run, actor, order);
	return run_collect(run, actor);
}

void run_start(struct run *run, int actor, struct order order)
{
	run_order(run, actor, order);
	enum state state = actors_await(actor, !run->reference || reference_line(run)->kind == LINE_BLOCKS, 0);
	record(run, actor, state, state == STATE_BLOCKED ? LINE_BLOCKS : LINE_PLAIN);
}

void run_collect_released(struct run *run, int signalled, int signal)
{
	if (run->awaits_replay && !run->is_over && !actors_await_idle())
		run_note(run, NONE, "the hand-over", false);
	run->awaits_replay = false;
	for (int actor = 0; actor < ACTORS && !run->is_over; actor++) {
		if (!run->tracker.is_blocked[actor] || run->tracker.processes[actor / THREADS].is_stopped)
			continue;
		bool is_due = run->reference && reference_line(run)->kind == LINE_RELEASED &&
		              reference_line(run)->actor == actor;
		enum state state = actors_await(actor, !is_due, is_due && actor == signalled ? signal : 0);
		if (state != STATE_BLOCKED || is_due)
			record(run, actor, state, LINE_RELEASED);
	}
}
