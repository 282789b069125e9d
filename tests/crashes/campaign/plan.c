#include "crashes/campaign/plan.h"

#include "crashes/campaign/face.h"
#include "support/suite.h"

enum { TURNS_MAX = 12, STEPS_A_TURN = 6, PATTERN_PERIOD = 65521 };
/* Any buffer holds a turn of these, so both ends may send before either receives. */
enum { CROSSING_MAX = KIB };
/* The longest outlasts the timer that returns unread bytes to TCP. */
enum { SET_UP_US = 2000, CALL_US = 200, BRIEF_US = 2000, LONG_US = 260000, LONG_ONE_IN = 40 };

const uint8_t *stream_of(const struct part *part)
{
	return pattern_at(part->salt);
}

const char *disturbance_name(enum disturbance disturbance)
{
	static const char *const names[DISTURBANCES] = { "undisturbed", "stopped",         "flooded",
		                                         "forked",      "killed",          "stopped and killed",
		                                         "exited",      "replaced",        "handed down",
		                                         "orphaned",    "kept across exec" };
	return names[disturbance];
}

bool is_fatal(enum disturbance disturbance)
{
	return (disturbance >= KILLED && disturbance <= REPLACED) || disturbance == ORPHANED;
}

/* The sender's steps. Gives how many there are. */
static int add_sends(struct part *part, struct random *random, size_t most, bool is_last)
{
	int count = 1 + (int)random_below(random, STEPS_A_TURN);
	unsigned number = 0;
	for (int i = 0; i < part->step_count; i++)
		number += part->steps[i].is_send;
	for (int i = 0; i < count; i++) {
		size_t size = random_size(random, most);
		if (part->total + size > STREAM_MAX - STEPS_MAX * CROSSING_MAX)
			size = random_size(random, CROSSING_MAX);
		/* After its last turn the sender does not stay to be read from. */
		enum transfer_kind transfer_kind = random_below(random, is_last ? BY_GET : TRANSFER_KINDS);
		part->steps[part->step_count++] = (struct step){ true, transfer_kind, number++, part->total, size };
		part->total += size;
	}
	return count;
}

static void add_receives(struct part *part, const struct step *sends, int count)
{
	for (int i = 0; i < count; i++) {
		part->steps[part->step_count] = sends[i];
		part->steps[part->step_count++].is_send = false;
	}
}

static void add_turn(struct plan *plan, int side, struct random *random, size_t most, bool is_last)
{
	struct part *sender = &plan->parts[side];
	const struct step *sends = sender->steps + sender->step_count;
	add_receives(&plan->parts[!side], sends, add_sends(sender, random, most, is_last));
}

static void add_crossing_turns(struct plan *plan, struct random *random)
{
	const struct step *sends[2];
	int counts[2];
	for (int side = 0; side < 2; side++) {
		sends[side] = plan->parts[side].steps + plan->parts[side].step_count;
		counts[side] = add_sends(&plan->parts[side], random, CROSSING_MAX, false);
	}
	for (int side = 0; side < 2; side++)
		add_receives(&plan->parts[!side], sends[side], counts[side]);
}

static void write_script(struct plan *plan, const struct face *face, struct random *random)
{
	int side = (int)random_below(random, 2);
	size_t most = random_below(random, 2) ? face->message_max : CROSSING_MAX;
	for (int turn = (int)random_below(random, TURNS_MAX); turn < TURNS_MAX; turn++, side = !side) {
		if (random_below(random, 4)) {
			add_turn(plan, side, random, most, false);
		} else {
			add_crossing_turns(plan, random);
			turn++;
		}
	}
	add_turn(plan, !side, random, most, false);
	add_turn(plan, side, random, most, true);
	plan->closer = side;
}

static void disturb(struct part *part, enum disturbance disturbance, struct random *random)
{
	size_t when = random_below(random, 8);
	part->disturbance = disturbance;
	if (when < 2 && disturbance < HANDED_DOWN)
		part->moment = when ? MOMENT_OF_HANDSHAKE : MOMENT_OF_SET_UP;
	else if (when == 2) /* while a plain socket is moving */
		part->moment = (int)random_below(random, 3);
	else
		part->moment = when == 3 ? part->step_count : (int)random_below(random, (size_t)part->step_count);
	part->delay_us = (int)random_size(random, part->moment < 0 ? SET_UP_US : CALL_US);
	part->duration_us = (int)(random_below(random, LONG_ONE_IN) ? random_size(random, BRIEF_US)
	                                                            : random_below(random, LONG_US));
}

void make_plan(struct plan *plan, const struct face *face, int round)
{
	struct random random = random_start((unsigned)round * 2654435761U);
	*plan = (struct plan){ .round = round, .listener = (int)random_below(&random, 2) };
	for (int side = 0; side < 2; side++) {
		plan->parts[side].salt = random_below(&random, PATTERN_PERIOD);
		plan->parts[side].style = (unsigned)random_below(&random, 1 << 16);
	}
	write_script(plan, face, &random);
	/* Side 0 is harmed less often, so that it outlives many peers. */
	int victim = random_below(&random, 4) != 0;
	bool is_killed = random_below(&random, 4) == 0;
	disturb(&plan->parts[victim], is_killed ? KILLED : 1 + random_below(&random, face->last_disturbance), &random);
	if (random_below(&random, 3) == 0)
		disturb(&plan->parts[!victim], 1 + random_below(&random, FORKED), &random);
}
