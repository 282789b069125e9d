/* Event channels, and which one an id is on. */
#include <stdlib.h>

#include "core/cm/manager.h"

int channel_open(struct rdma_event_channel **out)
{
	struct list *spare = cm.spare_channels.next;
	struct channel *channel = list_empty(&cm.spare_channels) ? malloc(sizeof *channel)
	                                                         : container_of(spare, struct channel, in_spares);
	if (!channel)
		return -ENOMEM;
	list_remove(spare);
	int error = event_queue_open(&channel->events);
	if (error) {
		list_append(&cm.spare_channels, &channel->in_spares);
		return error;
	}
	channel->epoch = process_epoch;
	channel->public.fd = channel->events.fd;
	*out = &channel->public;
	return 0;
}

/* Programs destroy a channel while a thread still waits on it, so its memory is kept for reuse and never freed. */
void channel_close(struct rdma_event_channel *public)
{
	struct channel *channel = channel_of(public);
	if (channel->events.fd < 0)
		return;
	event_queue_close(&channel->events);
	list_append(&cm.spare_channels, &channel->in_spares);
}

int shunt_cm_create_channel(struct rdma_event_channel **out)
{
	int error = manager_start();
	return error || (error = manager_enter(process_epoch)) != 0 ? error : manager_leave(channel_open(out));
}

void shunt_cm_destroy_channel(struct rdma_event_channel *channel)
{
	if (manager_enter(channel_of(channel)->epoch) != 0)
		return;
	/* Closing a listener takes its requests from the list, so the next is found only afterwards. */
	for (struct list *node = cm.ids.next; node != &cm.ids; node = node->next)
		if (container_of(node, struct id, in_process)->public.channel == channel)
			id_close(container_of(node, struct id, in_process));
	channel_close(channel);
	manager_leave(0);
}

static void move_one(struct id *id, struct rdma_event_channel *to)
{
	struct event_queue *before = &channel_of(id->public.channel)->events,
			   *after = to ? &channel_of(to)->events : NULL;
	event_queue_withdraw(before, id, after);
	memberships_move_events(id, before, after);
	if (to)
		id->public.channel = to;
}

void channel_move(struct id *id, struct rdma_event_channel *to)
{
	move_one(id, to);
	list_for_each(node, &id->requests)
		move_one(container_of(node, struct id, in_requests), to);
}

static int migrate(struct id *id, struct rdma_event_channel *to)
{
	struct rdma_event_channel *before = id->public.channel;
	bool becomes_synchronous = !to;
	if (id->state == ID_CLOSED)
		return id_refuse(id, "rdma_migrate_id");
	if (id->is_synchronous && (!to || to == before))
		return misuse(-EINVAL, "rdma_migrate_id cannot make an id synchronous that is so already");
	int error = !to ? channel_open(&to) : channel_of(to)->epoch != process_epoch ? adapter_refuse_child() : 0;
	if (error)
		return error;
	channel_move(id, to);
	if (id->is_synchronous)
		channel_close(before);
	id->is_synchronous = becomes_synchronous;
	return 0;
}

int shunt_cm_migrate(struct rdma_cm_id *public, struct rdma_event_channel *channel)
{
	struct id *id = id_of(public);
	int error = manager_enter(id->epoch);
	if (error)
		return error;
	uint32_t taken = id->events_taken;
	if ((error = manager_leave(migrate(id, channel))) != 0)
		return error;
	event_drop_held(id);
	await_acknowledgements(&id->mutex, &id->acknowledged, &id->events_acknowledged, taken);
	return 0;
}
