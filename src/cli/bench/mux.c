#include "cli/bench/mux.h"

#include "cli/bench/pattern.h"
#include "cli/bench/schedule.h"

/* The longest sleep. It bounds the delay in noticing a signal that arrives just before the sleep. */
enum { SLEEP_MS = 500 };
/* Each connection has seeds of its own, so that bytes which arrive on the wrong one do not verify. */
enum { SEEDS_PER_CONNECTION_BITS = 48 };

static bool is_finished(const struct mux *mux, const struct mux_conn *conn)
{
	return conn->bursts == 2 * mux->workload->iterations;
}

static bool is_timed(const struct mux *mux)
{
	return mux->trial->is_client && mux->trial->kind->shape == ROUND_TRIPS;
}

static bool verifies(const struct mux *mux)
{
	return mux->trial->benchmark->params->verify;
}

static uint64_t seed_of(const struct mux *mux, const struct mux_conn *conn)
{
	uint64_t first =
		(conn->sends ? *mux->sent : *mux->received) + ((uint64_t)conn->index << SEEDS_PER_CONNECTION_BITS);
	return first + conn->bursts / 2 * mux->workload->count + conn->messages;
}

/* When the connection's next message is due, or 0 if it need not wait. With --rate, the connections take the slots of
 * one schedule in turn. */
static uint64_t due_ns_of(const struct mux *mux, const struct mux_conn *conn)
{
	const struct meter *meter = &mux->trial->meter;
	if (!meter->rate || !conn->sends || is_finished(mux, conn))
		return 0;
	return schedule_due_ns(meter, conn->bursts / 2 * mux->count + conn->index);
}

uint64_t mux_now(const struct mux *mux)
{
	return mux->trial->meter.rate ? now_ns() : 0;
}

bool mux_conn_is_active(const struct mux *mux, const struct mux_conn *conn, uint64_t now)
{
	return !is_finished(mux, conn) && due_ns_of(mux, conn) <= now;
}

int mux_sleep_ms(const struct mux *mux, uint64_t now)
{
	uint64_t sleep_ns = benchmark_blocks(mux->trial->benchmark) ? SLEEP_MS * NS_PER_MS : 0;
	for (size_t i = 0; sleep_ns && mux->trial->meter.rate && i < mux->count; i++) {
		uint64_t due_ns = due_ns_of(mux, &mux->each[i]);
		if (due_ns > now && schedule_slack_ns(now, due_ns) < sleep_ns)
			sleep_ns = schedule_slack_ns(now, due_ns);
	}
	return (int)(sleep_ns / NS_PER_MS);
}

void mux_conn_begin_sending(const struct mux *mux, struct mux_conn *conn, unsigned char *bytes)
{
	if (!conn->is_begun && is_timed(mux))
		conn->timed_from_ns = mux->trial->meter.rate ? due_ns_of(mux, conn) : now_ns();
	conn->is_begun = true;
	if (verifies(mux))
		pattern_fill(bytes, mux->workload->size, seed_of(mux, conn));
}

void mux_conn_end_message(struct mux *mux, struct mux_conn *conn)
{
	conn->done = 0;
	conn->is_begun = false;
	if (++conn->messages < mux->workload->count)
		return;
	conn->messages = 0;
	conn->bursts++;
	conn->sends = !conn->sends;
	mux->unfinished -= is_finished(mux, conn);
}

int mux_conn_received(struct mux *mux, struct mux_conn *conn, const unsigned char *bytes)
{
	struct meter *meter = &mux->trial->meter;
	meter_received(meter, mux->workload->size);
	if (is_timed(mux))
		histogram_add(&meter->round_trips, now_ns() - conn->timed_from_ns);
	if (verifies(mux) && pattern_check(bytes, mux->workload->size, seed_of(mux, conn)) < 0)
		return FAILED;
	mux_conn_end_message(mux, conn);
	return 0;
}

/* Pauses more often with more connections: a round makes one try on each, and only a pause checks the stall limit. */
static struct spin_policy spin_policy_of_rounds(const struct mux *mux)
{
	struct spin_policy policy = spin_policy_of(mux->trial->benchmark);
	for (size_t left = mux->count; left > 1 && policy.tries_per_pause > 1; left /= 2)
		policy.tries_per_pause /= 2;
	return policy;
}

int mux_run(struct mux *mux, mux_round *round)
{
	mux->count = mux->unfinished = (size_t)mux->trial->benchmark->params->connections;
	for (size_t i = 0; i < mux->count; i++)
		mux->each[i] = (struct mux_conn){ .index = i, .sends = mux->trial->is_client };
	struct spin_policy policy = spin_policy_of_rounds(mux);
	struct stall_timer timer = { 0 };
	while (mux->unfinished) {
		int moved = stop_signal ? fail("interrupted") : round(mux);
		if (moved < 0 || (!moved && stall_timer_tick(&timer, policy) < 0))
			return FAILED;
		if (moved)
			timer = (struct stall_timer){ 0 };
	}
	*mux->sent += mux->workload->count * mux->workload->iterations;
	*mux->received += mux->workload->count * mux->workload->iterations;
	return 0;
}
