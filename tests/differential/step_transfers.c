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

static struct order transfer_for(const struct cue *cue, enum verb verb, unsigned form)
{
	struct order order = order_for(cue, verb);
	unsigned traits = form_of(verb, form)->traits;
	order.form = form;
	order.size = cue->step->size;
	order.flags = cue->step->flags & (traits & TAKES_FLAGS ? ~0 : traits & TAKES_NOWAIT ? MSG_DONTWAIT : 0);
	return order;
}

void step_write(const struct cue *cue)
{
	/* A thread that is woken by the first of two events may or may not see the second. */
	bool may_wake = ledger_any_blocked(cue->ledger);
	bool is_batch = form_of(DO_WRITE, cue->step->form)->traits & IS_BATCH;
	struct order order = transfer_for(cue, DO_WRITE, is_batch && may_wake ? FORM_PLAIN : cue->step->form);
	if (may_wake)
		order.flags &= ~MSG_OOB;
	if (ledger_unread(cue->ledger, cue->step->end ^ 1) + order.size > UNREAD_MAX ||
	    (cue->end->is_ending && both_ends_awaited(cue)) || !may_use_form(cue, DO_WRITE, order.form))
		return;
	order.offset = cue->end->stream + cue->end->written;
	if (order.flags & MSG_OOB)
		cue->ledger->ends[cue->step->end ^ 1].is_blurred = true;
	run_call(cue->run, cue->actor, order);
}

void step_read(const struct cue *cue)
{
	if (is_being_read(cue))
		return;
	uint64_t readable = cue->end->is_blurred ? 0 : ledger_unread(cue->ledger, cue->step->end);
	struct order order = transfer_for(cue, DO_READ, cue->step->form);
	if (form_of(DO_READ, order.form)->traits & IS_UNUSUAL) {
		uint64_t delivered = cue->ledger->ends[cue->step->end ^ 1].delivered;
		order.size =
			at_most(order.size, readable && delivered > cue->end->read ? delivered - cue->end->read : 0);
		if (order.size && may_use_form(cue, DO_READ, order.form))
			run_call(cue->run, cue->actor, order);
		return;
	}
	order.timeout_ms = cue->step->timeout_ms > 0 ? cue->step->timeout_ms : 0;
	bool waits_for_all = order.flags & MSG_WAITALL;
	if (order.timeout_ms || order.flags & MSG_DONTWAIT || cue->end->is_nonblocking ||
	    readable >= (waits_for_all && order.size ? order.size : 1)) {
		run_call(cue->run, cue->actor, order);
		return;
	}
	/* It would race with a wait for the same bytes. And most reads that would block are left out, or little else
	 * could happen. */
	if (ledger_ends_awaited(cue->ledger) & 1U << cue->step->end ||
	    (cue->step->timeout_ms != FOREVER && !cue->end->is_ending))
		return;
	/* How much of a write has arrived when it wakes a reader is not specified. */
	if (!waits_for_all)
		order.size = at_most(order.size, 1);
	run_start(cue->run, cue->actor, order);
}

/* More than any buffer holds, so the writer must wait for the reader, which takes it all. */
void step_flood(const struct cue *cue)
{
	int peer = cue->step->end ^ 1;
	const struct end *far = &cue->ledger->ends[peer];
	struct place places[PROCESSES * SLOTS];
	if (ledger_any_blocked(cue->ledger) || far->is_ending || far->is_blurred || far->is_nonblocking ||
	    cue->end->is_nonblocking || !ledger_holders(cue->ledger, peer, places))
		return;
	int reader = idle_actor(cue->ledger, places[0].process, cue->step->thread + 1);
	if (reader == NONE)
		return;
	struct order write = order_for(cue, DO_WRITE);
	write.size = UNREAD_MAX + cue->step->choice % (FLOOD_MAX - 2 * UNREAD_MAX);
	write.offset = cue->end->stream + cue->end->written;
	struct order read = { .verb = DO_READ, .form = FORM_RECV, .slot = places[0].slot, .flags = MSG_WAITALL };
	read.size = write.size + ledger_unread(cue->ledger, peer);
	run_order(cue->run, cue->actor, write);
	run_order(cue->run, reader, read);
	run_collect(cue->run, cue->actor);
	run_collect(cue->run, reader);
	edges_note_flood(cue->ledger, cue->step->end);
}

/* Something that befalls either end, and whose result does not depend on how much has arrived. */
static void play_interlude(const struct cue *cue, unsigned choice)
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
	struct step step = *cue->step;
	step.action = interludes[index].action;
	step.end ^= interludes[index].is_readers;
	step.form = step.action == STEP_SHUTDOWN ? SHUT_WR : choice / 12 % form_count(interludes[index].verb);
	play_step(cue->run, &step);
}

static void drain_backlog(struct run *run, int end)
{
	struct place places[PROCESSES * SLOTS];
	int count = ledger_holders(&run->ledger, end, places);
	if (!count)
		return;
	struct place place = places[count - 1];
	if (run->ledger.processes[place.process].is_stopped)
		end_stop(run, false);
	run_call(run, place.process * THREADS,
	         (struct order){ .verb = DO_DRAIN, .slot = place.slot, .size = ledger_unread(&run->ledger, end) });
}

/* A large write that nobody reads yet. TCP keeps much of it in the send queue, which a reset would discard, so the
 * writer first reads its own bytes, and has no linger. */
void step_backlog(const struct cue *cue)
{
	int end = cue->step->end;
	if (ledger_any_blocked(cue->ledger) || cue->end->is_ending || cue->end->may_linger || cue->end->is_blurred ||
	    cue->ledger->ends[end ^ 1].is_blurred)
		return;
	if (ledger_unread(cue->ledger, end))
		drain_backlog(cue->run, end);
	struct order write = order_for(cue, DO_WRITE);
	write.size = BACKLOG_MIN + cue->step->choice % (BACKLOG_MAX - BACKLOG_MIN);
	write.offset = cue->end->stream + cue->end->written;
	cue->ledger->has_backlog = true;
	run_call(cue->run, cue->actor, write);
	edges_note_flood(cue->ledger, end);
	for (int shift = 0; shift < 16 && !cue->run->is_over; shift += 8)
		play_interlude(cue, cue->step->choice >> 16 >> shift & 0xff);
	cue->ledger->has_backlog = false;
	drain_backlog(cue->run, end ^ 1);
}
