/* Posting operations and handling events on an open channel (channel.h). */
#include "cli/bench/channel.h"

#include <errno.h>
#include <string.h>

#include "base/inlining.h"

/* The longest sleep. It bounds the delay in noticing a signal that arrives just before the sleep. */
enum { SLEEP_MS = 500 };
/* An operation's load is its size plus LOAD_OF_AN_OPERATION. Each time the load reaches QUIET_LOAD_MAX (about 1024
 * operations, or 1 MiB), an operation is posted to give an event. So an end that sleeps on a full queue is always
 * woken, and a long burst shows progress. */
enum { QUIET_LOAD_MAX = 1 << 20, LOAD_OF_AN_OPERATION = 1 << 10 };

static const char *const way_names[] = {
	[SHUNT_WAY_MAPPED] = "mapped",
	[SHUNT_WAY_KERNEL] = "kernel",
	[SHUNT_WAY_SERVED] = "served",
	[SHUNT_WAY_DEVICE] = "device",
};

static OUT_OF_LINE int handle_event(struct trial *trial, const struct shunt_event *event)
{
	struct channel *channel = trial->state;
	if (event->type == SHUNT_EVENT_SILENT)
		return fail_peer_silent();
	if (event->type == SHUNT_EVENT_CLOSED)
		return event->status ? fail("the connection failed: %s", shunt_reason(event->connection))
		                     : fail_peer_closed();
	if (event->type != SHUNT_EVENT_DONE)
		return fail("an event came out of turn");
	if (event->status)
		return fail("an operation failed: %s", strerror(-event->status));
	channel->events_due--;
	if (event->way != SHUNT_WAY_NONE && event->way < sizeof way_names / sizeof *way_names) {
		trial->way = way_names[event->way];
		channel->is_served = event->way == SHUNT_WAY_SERVED;
	}
	return 0;
}

static inline int next_event(const struct channel *channel, struct shunt_event **event, int timeout_ms)
{
	if (!channel->polls)
		return shunt_next(channel->endpoint, event, timeout_ms);
	struct pollfd wanted = { .fd = shunt_descriptor(channel->endpoint), .events = POLLIN };
	if (wanted.fd < 0)
		return wanted.fd;
	return poll(&wanted, 1, timeout_ms) > 0 ? shunt_next(channel->endpoint, event, 0) : -EAGAIN;
}

static inline int take_event(struct trial *trial, int timeout_ms)
{
	struct channel *channel = trial->state;
	struct shunt_event *event;
	int error = next_event(channel, &event, timeout_ms);
	if (error)
		return error == -EAGAIN || error == -EINTR ? 0 : fail("cannot take an event: %s", strerror(-error));
	if (event->type == SHUNT_EVENT_MESSAGE && !channel->message) {
		channel->message = event;
		return 1;
	}
	int status = handle_event(trial, event);
	shunt_release(event);
	return status < 0 ? FAILED : 1;
}

/* One iteration of a wait loop. Any event counts as progress, and resets the stall timer. */
static inline int wait_a_step(struct trial *trial, struct stall_timer *timer, bool may_sleep)
{
	const struct channel *channel = trial->state;
	int taken = take_event(trial, may_sleep && channel->blocks ? SLEEP_MS : 0);
	if (taken == 0)
		return stall_timer_tick(timer, channel->spin_policy);
	stall_timer_reset(timer);
	return taken < 0 ? FAILED : 0;
}

int channel_poll(struct trial *trial)
{
	return take_event(trial, 0) < 0 ? FAILED : 0;
}

int channel_take_event(struct trial *trial, int timeout_ms)
{
	return take_event(trial, timeout_ms);
}

int channel_drain(struct trial *trial)
{
	const struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	while (channel->events_due)
		if (wait_a_step(trial, &timer, true) < 0)
			return FAILED;
	return 0;
}

static inline unsigned choose_flags(struct channel_conn *conn, size_t size, bool awaited)
{
	conn->quiet_load += size + LOAD_OF_AN_OPERATION;
	if (!awaited && conn->quiet_load < QUIET_LOAD_MAX)
		return SHUNT_QUIET;
	conn->quiet_load = 0;
	return 0;
}

/* Handles `error`, the result of posting an operation. Returns 0 if it was posted, 1 to post it again, or FAILED. */
static inline int after_post(struct trial *trial, int error, unsigned flags, struct stall_timer *timer)
{
	struct channel *channel = trial->state;
	/* Check here too, or a loop of posts that never has to wait would not notice the signal. */
	if (stop_signal)
		return fail("interrupted");
	if (error == -EAGAIN)
		return wait_a_step(trial, timer, channel->events_due > 0) < 0 ? FAILED : 1;
	if (error)
		return fail("cannot post an operation: %s", strerror(-error));
	channel->events_due += !(flags & SHUNT_QUIET);
	return 0;
}

/* The slow path of channel_send, whose first attempt returned `error`. */
static OUT_OF_LINE int keep_sending(struct trial *trial, const void *data, size_t size, unsigned flags, int error)
{
	const struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	int status;
	while ((status = after_post(trial, error, flags, &timer)) > 0)
		error = shunt_send(channel->conns->connection, data, size, NULL, flags);
	return status;
}

ALWAYS_INLINE int channel_send(struct trial *trial, const void *data, size_t size, bool awaited)
{
	struct channel *channel = trial->state;
	unsigned flags = choose_flags(channel->conns, size, awaited);
	int error = shunt_send(channel->conns->connection, data, size, NULL, flags);
	/* Only the slow path checks for a stop signal. Sends that are not quiet take it often enough for that. */
	return !error && flags == SHUNT_QUIET ? 0 : keep_sending(trial, data, size, flags, error);
}

int channel_try_send(struct trial *trial, size_t index, const void *data, size_t size, bool awaited)
{
	struct channel *channel = trial->state;
	/* Work on a copy, because a message that is refused must add no load. */
	struct channel_conn after = channel->conns[index];
	unsigned flags = choose_flags(&after, size, awaited);
	int error = shunt_send(after.connection, data, size, NULL, flags);
	if (error)
		return error == -EAGAIN ? 0 : fail("cannot post an operation: %s", strerror(-error));
	channel->conns[index] = after;
	channel->events_due += !(flags & SHUNT_QUIET);
	return 1;
}

int channel_access(struct trial *trial, struct shunt_access *access, bool awaited)
{
	struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	int status;
	access->flags = choose_flags(channel->conns, access->size, awaited);
	do {
		int error = (trial_has(trial, GETS) ? shunt_get : shunt_put)(channel->conns->connection, access);
		status = after_post(trial, error, access->flags, &timer);
	} while (status > 0);
	return status;
}

ALWAYS_INLINE int channel_receive(struct trial *trial, size_t size, struct shunt_event **message)
{
	struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	while (!channel->message)
		if (wait_a_step(trial, &timer, true) < 0)
			return FAILED;
	if (channel->message->size != size)
		return fail("a message has %zu bytes in place of %zu", channel->message->size, size);
	*message = channel->message;
	channel->message = NULL;
	return 0;
}

int channel_receive_copy(struct trial *trial, void *out, size_t size)
{
	struct shunt_event *message;
	if (channel_receive(trial, size, &message) < 0)
		return FAILED;
	if (out)
		memcpy(out, message->data, size);
	shunt_release(message);
	return 0;
}

int channel_await_turn(struct trial *trial)
{
	const struct channel *channel = trial->state;
	struct stall_timer timer = { 0 };
	while (!channel->message) {
		stall_timer_reset(&timer);
		if (wait_a_step(trial, &timer, true) < 0)
			return FAILED;
	}
	return channel_receive_copy(trial, NULL, 0);
}

int channel_exchange(struct trial *trial, const void *ours, void *theirs, size_t size)
{
	if (trial->is_client)
		return channel_send(trial, ours, size, false) < 0 ? FAILED : channel_receive_copy(trial, theirs, size);
	return channel_receive_copy(trial, theirs, size) < 0 ? FAILED : channel_send(trial, ours, size, false);
}

int channel_finish(struct trial *trial)
{
	meter_stop(&trial->meter);
	return channel_drain(trial);
}
