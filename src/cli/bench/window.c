#include "cli/bench/window.h"

#include "cli/bench/mark.h"
#include "cli/bench/pattern.h"

#include <string.h>

static const char notification[8] = "landed.";

static int make_region(struct trial *trial, size_t size)
{
	struct channel *channel = trial->state;
	const unsigned rights = SHUNT_READ | SHUNT_WRITE;
	bool on_malloc = trial_has(trial, ON_MALLOC);
	if (on_malloc && buffer_grow(&channel->heap, size) < 0)
		return FAILED;
	int error = on_malloc ? shunt_register(channel->endpoint, channel->heap.bytes, size, rights, &channel->region)
	                      : shunt_allocate(channel->endpoint, size, rights, &channel->region);
	return error ? fail("cannot make a region of %zu bytes: %s", size, strerror(-error)) : 0;
}

/* Both ends grow their regions by the same steps, so each knows the offset of the other's target. */
static int grow(struct trial *trial, size_t size)
{
	struct channel *channel = trial->state;
	size_t capacity = (size + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
	if (capacity <= channel->capacity)
		return 0;
	int error = channel->region ? shunt_deregister(channel->region) : 0;
	if (error)
		return fail("cannot deregister a region: %s", strerror(-error));
	if (make_region(trial, 2 * capacity) < 0)
		return FAILED;
	/* Touch every page now, so that no page fault falls inside a measurement. */
	channel->source = memset(shunt_address(channel->region), BUFFER_FILLER, 2 * capacity);
	channel->target = channel->source + capacity;
	channel->capacity = capacity;
	return 0;
}

void window_set_range(struct trial *trial, size_t source_offset, size_t target_offset, size_t size)
{
	struct channel *channel = trial->state;
	bool gets = trial_has(trial, GETS);
	target_offset += channel->capacity;
	channel->access.local_offset = gets ? target_offset : source_offset;
	channel->access.remote_offset = gets ? source_offset : target_offset;
	channel->access.size = size;
}

int window_start(struct trial *trial, size_t size)
{
	struct channel *channel = trial->state;
	if (grow(trial, size) < 0)
		return FAILED;
	channel->access = (struct shunt_access){ .local = channel->region };
	if (trial_has(trial, NOTIFIES)) {
		channel->access.message = notification;
		channel->access.message_size = sizeof notification;
	}
	window_set_range(trial, 0, 0, size);
	channel->target[size - 1] = MARK_NONE;
	/* An end cannot know when a get reads its source, so the source stays the same throughout a run. */
	if (channel->verifies && trial_has(trial, GETS)) {
		pattern_fill(channel->source, size, ++channel->sent);
		channel->received++;
	}
	struct shunt_handle handle = shunt_handle_of(channel->region);
	if (channel_exchange(trial, &handle, &channel->access.remote, sizeof handle) < 0)
		return FAILED;
	meter_start(&trial->meter);
	return 0;
}

int window_await_notifications(struct trial *trial, uint64_t count)
{
	for (uint64_t i = 0; i < count && trial_has(trial, NOTIFIES); i++)
		if (channel_receive_copy(trial, NULL, sizeof notification) < 0)
			return FAILED;
	return 0;
}

int window_move(struct trial *trial, uint64_t count)
{
	struct channel *channel = trial->state;
	size_t size = channel->access.size;
	bool gets = trial_has(trial, GETS);
	if (channel->verifies && gets)
		memset(channel->target, 0, size);
	else if (channel->verifies)
		pattern_fill(channel->source, size, channel->sent++);
	for (uint64_t left = count; left; left--)
		if (channel_access(trial, &channel->access, left == 1) < 0)
			return FAILED;
	if (trial->kind->shape == ROUND_TRIPS)
		meter_lap(&trial->meter);
	if (channel_drain(trial) < 0)
		return FAILED;
	meter_received_many(&trial->meter, size, count);
	return channel->verifies && gets ? pattern_check(channel->target, size, channel->received) : 0;
}

int window_pass_turn(struct trial *trial)
{
	return channel_send(trial, "", 0, true);
}

int window_await_turn(struct trial *trial, uint64_t count)
{
	struct channel *channel = trial->state;
	if (window_await_notifications(trial, count) < 0 || channel_await_turn(trial) < 0)
		return FAILED;
	if (!channel->verifies || trial_has(trial, GETS))
		return 0;
	return pattern_check(channel->target, channel->access.size, channel->received++);
}
