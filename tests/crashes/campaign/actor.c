/* One end of the connection. It follows the plan in round after round, for as long as it lives, and records what it
 * saw. */
#include "crashes/campaign/board.h"
#include "support/suite.h"

#include <unistd.h>

static const struct face *face;
static int side;
static struct slot *slot;
static struct role *role;
static struct record *record;

bool peer_has_left(void)
{
	return board->slots[!side].record.has_left;
}

static void await(sem_t *semaphore)
{
	while (sem_wait(semaphore) != 0)
		assert_int_equal(errno, EINTR);
}

static void reach(int moment)
{
	const struct part *part = role->part;
	if (part->disturbance && part->moment <= moment && !atomic_exchange(&record->was_disturbed, true) &&
	    start_disturbance(side))
		face->inherit(role);
}

/* True for a result that lets the end go on. */
static bool note(long result)
{
	if (result < 0 && !record->error)
		record->error = (int)result;
	return result >= 0;
}

static int accept_peer(void)
{
	int result;
	bool has_left;
	do
		has_left = peer_has_left();
	while ((result = face->accept(role)) == -EAGAIN && !has_left);
	return result;
}

static bool set_up(void)
{
	bool listens = board->plan.listener == side;
	reach(MOMENT_OF_SET_UP);
	face->open(role, listens);
	record->has_contact = true;
	sem_post(&board->slots[!side].peers_contact);
	await(&slot->peers_contact);
	if (!board->slots[!side].record.has_contact)
		return note(-EHOSTDOWN);
	reach(MOMENT_OF_HANDSHAKE);
	return note(listens ? accept_peer() : face->connect(role));
}

static void pass(struct step *step, long count)
{
	assert_in_range(count, 1, step->size);
	step->offset += (size_t)count;
	step->size -= (size_t)count;
}

static void send_step(struct step step)
{
	record->offered += step.size;
	for (long count; step.size > 0 && note(count = face->send(role, &step)); pass(&step, count))
		record->accepted += (size_t)count;
}

/* False once the stream has stopped. */
static bool receive_step(struct step step)
{
	for (long count; step.size > 0; pass(&step, count)) {
		const void *bytes;
		count = face->receive(role, &step, &bytes);
		record->saw_clean_end = count == 0;
		if (!note(count) || count == 0)
			return false;
		assert_in_range(record->received + (size_t)count, 1, role->peers_part->total);
		check_pattern(bytes, role->peers_part->salt + record->received, (size_t)count);
		record->received += (size_t)count;
	}
	if (!record->was_on_path)
		record->was_on_path = face->is_on_path(role, record->received);
	return true;
}

/* After a send has failed, it still takes what there is to receive. */
static void converse(void)
{
	const struct part *part = role->part;
	for (record->phase = CONVERSING; record->step < part->step_count; record->step++) {
		const struct step *step = &part->steps[record->step];
		reach(record->step);
		if (!step->is_send && !receive_step(*step))
			return;
		if (step->is_send && !record->error)
			send_step(*step);
	}
	record->phase = PARTING;
	reach(part->step_count);
	if (!face->has_no_end && (board->plan.closer != side || (face->half_close && face->half_close(role))))
		receive_step((struct step){ .offset = record->received, .size = 1 });
}

static void clean_up(void)
{
	record->phase = CLEANING_UP;
	record->has_left = true;
	sem_post(&board->slots[!side].peers_contact);
	finish_disturbance(side);
	expect_no_leftovers(face, !is_fatal(role->peers_part->disturbance));
	record->is_done = true;
	sem_post(&board->wakeup);
}

static void close_and_clean_up(void)
{
	record->phase = PARTING;
	/* A successor needs a connection to inherit. */
	if (role->part->disturbance < HANDED_DOWN)
		reach(role->part->step_count);
	note(face->close(role));
	clean_up();
}

static void take_bias_slot(const struct face *of_face, int at_side)
{
	face = of_face;
	side = at_side;
	slot = &board->slots[side];
	record = &slot->record;
	role = &slot->role;
	role->part = &board->plan.parts[side];
	role->peers_part = &board->plan.parts[!side];
	role->peers_contact = board->slots[!side].role.contact;
}

static _Noreturn void play_rounds(void)
{
	for (;;) {
		alarm((unsigned)case_limit_ms() / 1000); /* nothing else ends a successor whose judge has been killed */
		await(&slot->start);
		if (set_up())
			converse();
		close_and_clean_up();
	}
}

void act(const struct face *of_face, int at_side)
{
	take_bias_slot(of_face, at_side);
	play_rounds();
}

void act_after_exec(const struct face *of_face, int at_side)
{
	take_bias_slot(of_face, at_side);
	if (role->part->disturbance == KEPT_ACROSS_EXEC) {
		face->inherit(role);
		converse();
		close_and_clean_up();
	} else {
		record->struck_in = record->phase;
		clean_up();
	}
	play_rounds();
}
