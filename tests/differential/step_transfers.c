/* The steps that move bytes. */
#include "edges.h"
#include "steps.h"

#include <sys/socket.h>

enum { UNREAD_MAX = 48 * 1024 }; /* how much more TCP takes is not specified */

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
	    (cue->end->is_ending && both_ends_awaited(cue)))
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
		order.size = at_most(order.size, cue->end->is_ending ? 0 : readable);
		if (order.size)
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
