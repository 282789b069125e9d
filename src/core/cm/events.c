/* Posting, fetching and acknowledging events. As in librdmacm, some take effect only when they are fetched. */
#include <stdlib.h>

#include "core/cm/manager.h"

bool events_reserve(struct id *id)
{
	for (int i = 0; i < RESERVED_EVENTS; i++)
		if (!(id->reserve[i] = calloc(1, sizeof(struct cm_event))))
			return false;
	return true;
}

void events_free_reserve(struct id *id)
{
	for (int i = 0; i < RESERVED_EVENTS; i++)
		free(id->reserve[i]);
}

/* Whether the call or request behind an event can fail for lack of memory, so that the event needs no reserve. */
static bool can_be_refused(enum rdma_cm_event_type type)
{
	return type == RDMA_CM_EVENT_ADDR_RESOLVED || type == RDMA_CM_EVENT_ADDR_ERROR ||
	       type == RDMA_CM_EVENT_ROUTE_RESOLVED || type == RDMA_CM_EVENT_CONNECT_REQUEST ||
	       type == RDMA_CM_EVENT_MULTICAST_JOIN;
}

static struct cm_event *take_reserved(struct id *id)
{
	struct cm_event *event = NULL;
	for (int i = 0; i < RESERVED_EVENTS && !event; i++) {
		event = id->reserve[i];
		id->reserve[i] = NULL;
	}
	return event;
}

struct cm_event *event_post(struct id *id, enum rdma_cm_event_type type, int status)
{
	struct cm_event *event = can_be_refused(type) ? NULL : take_reserved(id);
	if (!event && !(event = calloc(1, sizeof *event)))
		return NULL;
	event->queued_event.subject = event->owner = id;
	event->public.id = &id->public;
	event->public.event = type;
	event->public.status = status;
	event_queue_post(&channel_of(id->public.channel)->events, &event->queued_event);
	return event;
}

/* This serves param.ud too, which begins with the same two fields as param.conn. */
void event_set_data(struct cm_event *event, const uint8_t *data, uint8_t size)
{
	if (!event)
		return;
	if (data)
		memcpy(event->data, data, size);
	event->public.param.conn.private_data = event->data;
	event->public.param.conn.private_data_len = size;
}

/* A synchronous listener's request is synchronous too. Without a channel for it, the peer is refused. */
static int fetch_request(struct id *listener, struct id *id)
{
	struct rdma_event_channel *channel = NULL;
	int error = listener->is_synchronous ? channel_open(&channel) : 0;
	if (error) {
		protocol_abandon(id);
		channel_move(id, NULL);
		listener->request_count--;
		return error;
	}
	listener_hand_over(listener, id);
	id->is_synchronous = channel != NULL;
	if (channel)
		channel_move(id, channel);
	return 0;
}

static void fetch_reply(struct id *id, struct rdma_cm_event *event)
{
	/* The peer has gone since it replied, and a synchronous id would never fetch the rejection. */
	event->status = id->state == ID_FINISHED
	                        ? -ECONNRESET
	                        : pair_connect(id, id->remote.initiator_depth, id->remote.responder_resources);
	if (event->status)
		pair_fail(id);
	event->event = event->status ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
	if (event->status)
		protocol_abandon(id);
	else
		protocol_confirm(id);
}

static int fetch(struct cm_event *event)
{
	struct id *id = id_of(event->public.id);
	int error = 0;
	if (event->public.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		error = fetch_request(event->owner, id);
	else if (event->public.event == RDMA_CM_EVENT_CONNECT_RESPONSE && id->public.qp)
		fetch_reply(id, &event->public);
	else if (event->public.event == RDMA_CM_EVENT_REJECTED)
		pair_fail(id);
	event->owner->events_taken += !error;
	return error;
}

static void fetch_join(struct rdma_cm_event *event)
{
	control_lock();
	event->status = memberships_attach(id_of(event->id), &event->param.ud.ah_attr.grh.dgid);
	control_unlock();
	if (event->status)
		event->event = RDMA_CM_EVENT_MULTICAST_ERROR;
}

int shunt_cm_next_event(struct rdma_event_channel *channel, struct rdma_cm_event **out)
{
	struct queued_event *queued_event;
	if (channel_of(channel)->epoch != process_epoch) {
		adapter_refuse_child();
		return -EBADF;
	}
	int error = event_queue_take(&channel_of(channel)->events, &queued_event);
	/* The program has destroyed the channel under its event thread. On a real device that thread is asleep by then,
	 * since teardown takes milliseconds, and a read of a closed descriptor sleeps on. Here the thread may not have
	 * got back yet, and an error at once would be one that no device gives in practice. */
	if (error == -EBADF)
		sys_wait(SYS_nanosleep, &(struct timespec){ .tv_sec = 1 });
	if (error)
		return error;
	struct cm_event *event = container_of(queued_event, struct cm_event, queued_event);
	error = fetch(event);
	adapter_leave();
	if (error) {
		free(event);
		return error;
	}
	if (event->public.event == RDMA_CM_EVENT_MULTICAST_JOIN)
		fetch_join(&event->public);
	*out = &event->public;
	return 0;
}

static void count_acknowledgement(struct cm_event *event)
{
	struct id *id = event->owner;
	event->owner = NULL;
	if (!id || id->epoch != process_epoch)
		return;
	pthread_mutex_lock(&id->mutex);
	id->events_acknowledged++;
	pthread_cond_broadcast(&id->acknowledged);
	pthread_mutex_unlock(&id->mutex);
}

int shunt_cm_acknowledge(struct rdma_cm_event *public)
{
	if (!public)
		return misuse(-EINVAL, "rdma_ack_cm_event was given no event");
	struct cm_event *event = container_of(public, struct cm_event, public);
	count_acknowledgement(event);
	free(event);
	return 0;
}

void event_drop_held(struct id *id)
{
	if (id->public.event)
		shunt_cm_acknowledge(id->public.event);
	id->public.event = NULL;
}

int event_await(struct id *id, int result)
{
	if (result || !id->is_synchronous)
		return result;
	event_drop_held(id);
	if ((result = shunt_cm_next_event(id->public.channel, &id->public.event)) != 0)
		return result;
	return id->public.event->event == RDMA_CM_EVENT_REJECTED ? -ECONNREFUSED : -abs(id->public.event->status);
}

int shunt_cm_next_request(struct rdma_cm_id *listener, struct rdma_cm_id **out)
{
	struct rdma_cm_event *event = NULL;
	int error = manager_enter(id_of(listener)->epoch);
	if (error)
		return error;
	if (!id_of(listener)->is_synchronous)
		error = misuse(-EINVAL, "rdma_get_request needs an id that was made with no event channel");
	else if (id_of(listener)->state != ID_LISTENING)
		error = id_refuse(id_of(listener), "rdma_get_request");
	if (manager_leave(error) != 0 || (error = shunt_cm_next_event(listener->channel, &event)) != 0)
		return error;
	/* The new id keeps the event, which must not keep the listener from being destroyed. */
	count_acknowledgement(container_of(event, struct cm_event, public));
	*out = event->id;
	(*out)->event = event;
	return 0;
}
