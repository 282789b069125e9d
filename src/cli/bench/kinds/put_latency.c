/* The put latency test: a ping-pong of puts, as in ucx_perftest's ucp_put_lat. Each end spins on the last byte of its
 * target, or in the -notify variants waits for the completion message. */
#include "cli/bench/mark.h"
#include "cli/bench/pattern.h"
#include "cli/bench/schedule.h"
#include "cli/bench/window.h"

/* The source buffer can be rewritten here, because the other end has answered the previous put. */
static int put(struct trial *trial, const struct workload *workload, uint64_t turn)
{
	struct channel *channel = trial->state;
	if (channel->verifies)
		pattern_fill(channel->source, workload->size - 1, channel->sent++);
	channel->source[workload->size - 1] = mark_of_turn(turn);
	if (channel_access(trial, &channel->access, turn + 1 == workload->iterations) < 0)
		return FAILED;
	if (trial->is_client)
		meter_lap(&trial->meter);
	return 0;
}

static int await_mark(struct trial *trial, size_t size, unsigned char mark)
{
	const struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	while (mark_read(channel->target, size) != mark) {
		/* Polling for events lets this thread serve the put itself. Otherwise the service thread would have to
		 * be woken on this thread's CPU. */
		bool polls = channel->is_served || stall_timer_is_overdue(&timer);
		if ((polls && channel_poll(trial) < 0) || stall_timer_tick(&timer, channel->spin_policy) < 0)
			return FAILED;
	}
	return 0;
}

static int await_put(struct trial *trial, const struct workload *workload, uint64_t turn)
{
	struct channel *channel = trial->state;
	size_t size = workload->size;
	if ((trial_has(trial, NOTIFIES) ? window_await_notifications(trial, 1)
	                                : await_mark(trial, size, mark_of_turn(turn))) < 0)
		return FAILED;
	meter_received(&trial->meter, size);
	if (!channel->verifies)
		return 0;
	if (mark_read(channel->target, size) != mark_of_turn(turn))
		return fail("verification failed: a completion message overtook its put");
	return pattern_check(channel->target, size - 1, channel->received++);
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (window_start(trial, workload->size) < 0)
		return FAILED;
	for (uint64_t turn = 0; turn < workload->iterations; turn++)
		if (schedule_await(trial, turn) < 0 ||
		    (trial->is_client ? put : await_put)(trial, workload, turn) < 0 ||
		    (trial->is_client ? await_put : put)(trial, workload, turn) < 0)
			return FAILED;
	return channel_finish(trial);
}

static const struct kind put_latency = {
	.name = "latency",
	.traits = ON_ENDPOINT,
	.order = 70,
	.shape = ROUND_TRIPS,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(put_latency, WINDOW_VARIANTS(put, 0, 64))
