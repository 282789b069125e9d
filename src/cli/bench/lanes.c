#include "cli/bench/lanes.h"

#include "cli/bench/pattern.h"
#include "cli/bench/schedule.h"

/* A signal that lands just before a sleep is noticed this late at most. */
enum { SLEEP_MS = 500 };
/* Each connection has seeds of its own, so that bytes which arrive on the wrong one do not verify. */
enum { SEEDS_PER_LANE_BITS = 48 };

static bool is_finished(const struct lanes *lanes, const struct lane *lane)
{
	return lane->bursts == 2 * lanes->workload->iterations;
}

static bool is_timed(const struct lanes *lanes)
{
	return lanes->trial->is_client && lanes->trial->kind->shape == ROUND_TRIPS;
}

static bool verifies(const struct lanes *lanes)
{
	return lanes->trial->session->params->verify;
}

static uint64_t seed_of(const struct lanes *lanes, const struct lane *lane)
{
	uint64_t first =
		(lane->sends ? *lanes->sent : *lanes->received) + ((uint64_t)lane->index << SEEDS_PER_LANE_BITS);
	return first + lane->bursts / 2 * lanes->workload->count + lane->messages;
}

/* The connections share the rate, and take its messages in turn. 0 if there is nothing to wait for. */
static uint64_t due_ns_of(const struct lanes *lanes, const struct lane *lane)
{
	const struct meter *meter = &lanes->trial->meter;
	if (!meter->rate || !lane->sends || is_finished(lanes, lane))
		return 0;
	return schedule_due_ns(meter, lane->bursts / 2 * lanes->count + lane->index);
}

uint64_t lanes_now(const struct lanes *lanes)
{
	return lanes->trial->meter.rate ? now_ns() : 0;
}

bool lane_is_active(const struct lanes *lanes, const struct lane *lane, uint64_t now)
{
	return !is_finished(lanes, lane) && due_ns_of(lanes, lane) <= now;
}

int lanes_sleep_ms(const struct lanes *lanes, uint64_t now)
{
	uint64_t sleep_ns = session_blocks(lanes->trial->session) ? SLEEP_MS * NS_PER_MS : 0;
	for (size_t i = 0; sleep_ns && lanes->trial->meter.rate && i < lanes->count; i++) {
		uint64_t due_ns = due_ns_of(lanes, &lanes->each[i]);
		if (due_ns > now && schedule_slack_ns(now, due_ns) < sleep_ns)
			sleep_ns = schedule_slack_ns(now, due_ns);
	}
	return (int)(sleep_ns / NS_PER_MS);
}

void lane_begin_sending(const struct lanes *lanes, struct lane *lane, unsigned char *bytes)
{
	if (!lane->is_begun && is_timed(lanes))
		lane->timed_from_ns = lanes->trial->meter.rate ? due_ns_of(lanes, lane) : now_ns();
	lane->is_begun = true;
	if (verifies(lanes))
		pattern_fill(bytes, lanes->workload->size, seed_of(lanes, lane));
}

void lane_end_message(struct lanes *lanes, struct lane *lane)
{
	lane->done = 0;
	lane->is_begun = false;
	if (++lane->messages < lanes->workload->count)
		return;
	lane->messages = 0;
	lane->bursts++;
	lane->sends = !lane->sends;
	lanes->unfinished -= is_finished(lanes, lane);
}

int lane_received(struct lanes *lanes, struct lane *lane, const unsigned char *bytes)
{
	struct meter *meter = &lanes->trial->meter;
	meter_received(meter, lanes->workload->size);
	if (is_timed(lanes))
		histogram_add(&meter->round_trips, now_ns() - lane->timed_from_ns);
	if (verifies(lanes) && pattern_check(bytes, lanes->workload->size, seed_of(lanes, lane)) < 0)
		return FAILED;
	lane_end_message(lanes, lane);
	return 0;
}

/* A round costs as much as a try on every connection, and the stall limit is only checked in a pause. */
static struct pace pace_of_rounds(const struct lanes *lanes)
{
	struct pace pace = pace_of(lanes->trial->session);
	for (size_t left = lanes->count; left > 1 && pace.tries_per_pause > 1; left /= 2)
		pace.tries_per_pause /= 2;
	return pace;
}

int lanes_run(struct lanes *lanes, lanes_round *round)
{
	lanes->count = lanes->unfinished = (size_t)lanes->trial->session->params->connections;
	for (size_t i = 0; i < lanes->count; i++)
		lanes->each[i] = (struct lane){ .index = i, .sends = lanes->trial->is_client };
	struct pace pace = pace_of_rounds(lanes);
	struct patience patience = { 0 };
	while (lanes->unfinished) {
		int moved = stop_signal ? fail("interrupted") : round(lanes);
		if (moved < 0 || (!moved && patience_spend(&patience, pace) < 0))
			return FAILED;
		if (moved)
			patience = (struct patience){ 0 };
	}
	*lanes->sent += lanes->workload->count * lanes->workload->iterations;
	*lanes->received += lanes->workload->count * lanes->workload->iterations;
	return 0;
}
