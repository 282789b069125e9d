/* The message tests with --connections above 1. All the connections share one endpoint, and so one event queue. */
#include "cli/bench/message.h"
#include "cli/bench/mux.h"

static bool can_send(const struct mux *mux, const struct mux_conn *conn, uint64_t now)
{
	return conn->sends && mux_conn_is_active(mux, conn, now);
}

/* Returns how many messages it posted, or FAILED. */
static int send_some(struct mux *mux, struct mux_conn *conn, uint64_t now)
{
	const struct channel *channel = mux->trial->state;
	const struct workload *workload = mux->workload;
	int count = 0;
	for (; count < ROUND_CALLS_MAX && (size_t)count * workload->size < ROUND_BYTES_MAX && can_send(mux, conn, now);
	     count++) {
		bool awaited = mux->trial->kind->shape == BURSTS && conn->messages + 1 == workload->count;
		/* The library copies a message, so the connections share one buffer, which each attempt refills. */
		mux_conn_begin_sending(mux, conn, channel->heap.bytes);
		int posted = channel_try_send(mux->trial, conn->index, channel->heap.bytes, workload->size, awaited);
		if (posted <= 0)
			return posted < 0 ? FAILED : count;
		mux_conn_end_message(mux, conn);
	}
	return count;
}

static int take_message(struct mux *mux)
{
	struct shunt_event *message;
	if (channel_receive(mux->trial, mux->workload->size, &message) < 0)
		return FAILED;
	struct mux_conn *conn = &mux->each[channel_index_of(mux->trial, message)];
	int status = conn->sends || !mux_conn_is_active(mux, conn, 0) ? fail("a message came out of turn")
	                                                              : mux_conn_received(mux, conn, message->data);
	shunt_release(message);
	/* Send now, so that a reply does not wait for the rest of the round. */
	return status < 0 || send_some(mux, conn, mux_now(mux)) < 0 ? FAILED : 0;
}

static int send_and_take(struct mux *mux)
{
	const struct channel *channel = mux->trial->state;
	uint64_t now = mux_now(mux);
	bool has_moved = false, is_full = false;
	for (struct mux_conn *conn = mux->each; conn < mux->each + mux->count; conn++) {
		int posted = send_some(mux, conn, now);
		if (posted < 0)
			return FAILED;
		has_moved |= posted > 0;
		is_full |= posted == 0 && can_send(mux, conn, now);
	}
	/* Only an event can wake an end whose send queue is full, so do not sleep if none is expected. */
	int sleep_ms = has_moved || (is_full && !channel->events_due) ? 0 : mux_sleep_ms(mux, now);
	size_t events_max = mux->count * (mux->trial->kind->shape == BURSTS ? ROUND_CALLS_MAX : 1);
	for (size_t i = 0; i < events_max && mux->unfinished; i++) {
		int taken = channel_take_event(mux->trial, i == 0 ? sleep_ms : 0);
		if (taken < 0 || (channel->message && take_message(mux) < 0))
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
	struct mux mux = {
		.trial = trial, .workload = workload, .sent = &channel->sent, .received = &channel->received
	};
	if (message_start(trial) < 0 || mux_run(&mux, send_and_take) < 0)
		return FAILED;
	return channel_finish(trial);
}
