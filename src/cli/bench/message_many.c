/* Messages on several connections of one endpoint at once, from its one queue of events. */
#include "cli/bench/lanes.h"
#include "cli/bench/message.h"

static bool can_send(const struct lanes *lanes, const struct lane *lane, uint64_t now)
{
	return lane->sends && lane_is_active(lanes, lane, now);
}

/* Returns how many messages it posted, or FAILED. */
static int send_some(struct lanes *lanes, struct lane *lane, uint64_t now)
{
	const struct channel *channel = lanes->trial->state;
	const struct workload *workload = lanes->workload;
	int count = 0;
	for (;
	     count < VISIT_CALLS_MAX && (size_t)count * workload->size < VISIT_BYTES_MAX && can_send(lanes, lane, now);
	     count++) {
		bool awaited = lanes->trial->kind->shape == BURSTS && lane->messages + 1 == workload->count;
		/* The library copies a message, so the lanes share one buffer, and each try fills it afresh. */
		lane_begin_sending(lanes, lane, channel->heap.bytes);
		int posted = channel_try_send(lanes->trial, lane->index, channel->heap.bytes, workload->size, awaited);
		if (posted <= 0)
			return posted < 0 ? FAILED : count;
		lane_end_message(lanes, lane);
	}
	return count;
}

static int take_message(struct lanes *lanes)
{
	struct shunt_event *message;
	if (channel_receive(lanes->trial, lanes->workload->size, &message) < 0)
		return FAILED;
	struct lane *lane = &lanes->each[channel_index_of(lanes->trial, message)];
	int status = lane->sends || !lane_is_active(lanes, lane, 0) ? fail("a message came out of turn")
	                                                            : lane_received(lanes, lane, message->data);
	shunt_release(message);
	/* At once, so that an answer does not wait for the rest of the round. */
	return status < 0 || send_some(lanes, lane, lanes_now(lanes)) < 0 ? FAILED : 0;
}

static int send_and_take(struct lanes *lanes)
{
	const struct channel *channel = lanes->trial->state;
	uint64_t now = lanes_now(lanes);
	bool has_moved = false, is_full = false;
	for (struct lane *lane = lanes->each; lane < lanes->each + lanes->count; lane++) {
		int posted = send_some(lanes, lane, now);
		if (posted < 0)
			return FAILED;
		has_moved |= posted > 0;
		is_full |= posted == 0 && can_send(lanes, lane, now);
	}
	/* Only an event can wake an end whose queue is full. */
	int sleep_ms = has_moved || (is_full && !channel->events_due) ? 0 : lanes_sleep_ms(lanes, now);
	size_t events_max = lanes->count * (lanes->trial->kind->shape == BURSTS ? VISIT_CALLS_MAX : 1);
	for (size_t i = 0; i < events_max && lanes->unfinished; i++) {
		int taken = channel_take_event(lanes->trial, i == 0 ? sleep_ms : 0);
		if (taken < 0 || (channel->message && take_message(lanes) < 0))
			return FAILED;
		if (!taken)
			break;
		has_moved = true;
	}
	return has_moved;
}

int message_run_many(struct trial *trial, const struct workload *workload)
{
	struct channel *channel = trial->state;
	struct lanes lanes = {
		.trial = trial, .workload = workload, .sent = &channel->sent, .received = &channel->received
	};
	if (message_start(trial) < 0 || lanes_run(&lanes, send_and_take) < 0)
		return FAILED;
	return channel_finish(trial);
}
