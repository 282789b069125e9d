#include "cli/bench/message.h"

#include "base/inlining.h"
#include "cli/bench/pattern.h"

int message_start(struct trial *trial)
{
	struct channel *channel = trial->state;
	if (buffer_grow(&channel->heap, SHUNT_MESSAGE_MAX) < 0 || channel_exchange(trial, "", NULL, 0) < 0)
		return FAILED;
	meter_start(&trial->meter);
	return 0;
}

ALWAYS_INLINE int message_send(struct trial *trial, size_t size, bool awaited)
{
	struct channel *channel = trial->state;
	if (channel->verifies)
		pattern_fill(channel->heap.bytes, size, channel->sent++);
	return channel_send(trial, channel->heap.bytes, size, awaited);
}

ALWAYS_INLINE int message_receive(struct trial *trial, size_t size)
{
	struct channel *channel = trial->state;
	struct shunt_event *message;
	if (channel_receive(trial, size, &message) < 0)
		return FAILED;
	meter_received(&trial->meter, size);
	int status = channel->verifies ? pattern_check(message->data, size, channel->received++) : 0;
	shunt_release(message);
	return status;
}
