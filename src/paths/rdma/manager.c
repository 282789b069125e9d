/* The connection manager's event channels. A process normally has one.
 *
 * The kernel refuses a channel, with EACCES, to a thread whose credentials are not the very ones that opened it. After
 * setuid or the like that is every thread, and each may then have credentials of its own. So a thread that is refused
 * opens a new channel, and moves the id that it needs there with rdma_migrate_id. The service thread moves every id to
 * a channel that it can read, and closes the others. If it can open none, the old channel is lost: established
 * connections carry on without events, and its other ids fail. */
#include "paths/rdma/manager.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"

#define RETRY_PAUSE (100 * MILLISECOND)

enum { FAILURES_MAX = 10, EVENTS_AT_ONCE_MAX = 4096 };

struct manager_channel {
	struct rdma_event_channel *events;
	struct service_watch watch; /* stopped while reading fails */
	unsigned failures;          /* in a row; FAILURES_MAX once the channel is lost */
	struct list clients, in_process;
};

static struct list channels;
static uint32_t channels_epoch;

static void check_channels(void);

static void check_is_due(struct service_timer *timer)
{
	(void)timer;
	check_channels();
}

static struct service_timer check_timer = { .expired = check_is_due };

void manager_check_soon(void)
{
	service_timer_start(&check_timer, 0);
}

void manager_reject(const struct manager_event *request)
{
	manager.reject(request->id, NULL, 0);
	manager.destroy_id(request->id);
}

static void deliver(struct manager_client *client, const struct manager_event *event)
{
	if (event->type == RDMA_CM_EVENT_ADDR_CHANGE || event->type == RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return;
	if (client->call)
		manager_end_call(client);
	client->is_pending = false;
	client->take(client, event);
}

/* Reads and delivers one event. Returns 0, -EAGAIN if there is none, or another negative errno. */
static int take_event(struct manager_channel *channel)
{
	struct rdma_cm_event *original;
	if (manager.get_cm_event(channel->events, &original) != 0)
		return errno == EINTR ? -EAGAIN : library_error();
	const struct rdma_conn_param *peer = &original->param.conn;
	struct manager_event event = { .type = original->event,
		                       .id = original->id,
		                       .channel = channel,
		                       .responder_resources = peer->responder_resources,
		                       .initiator_depth = peer->initiator_depth };
	bool is_request = event.type == RDMA_CM_EVENT_CONNECT_REQUEST;
	struct rdma_cm_id *addressee = is_request ? original->listen_id : original->id;
	if (peer->private_data)
		memcpy(event.private_data, peer->private_data,
		       min_size(peer->private_data_len, sizeof event.private_data));
	manager.ack_cm_event(original);
	if (addressee->context) {
		deliver(addressee->context, &event);
		return 0;
	}
	/* manager_close_id could not destroy this id. */
	if (is_request)
		manager_reject(&event);
	manager.destroy_id(addressee);
	return 0;
}

/* Returns 0, or the negative errno with which reading failed. */
static int take_all_events(struct manager_channel *channel)
{
	int error = 0;
	for (unsigned i = 0; i < EVENTS_AT_ONCE_MAX && !error; i++)
		error = take_event(channel);
	return error == -EAGAIN ? 0 : error;
}

static void channel_is_readable(struct service_watch *watch, uint32_t events)
{
	(void)events;
	int error = take_event(container_of(watch, struct manager_channel, watch));
	if (error && error != -EAGAIN)
		check_channels();
}

static void close_channel(struct manager_channel *channel)
{
	service_unwatch(&channel->watch);
	list_remove(&channel->in_process);
	own_fd_release(&(int){ channel->events->fd });
	manager.destroy_event_channel(channel->events);
	free(channel);
}

static int open_channel(struct manager_channel **out)
{
	struct manager_channel *channel = malloc(sizeof *channel);
	if (!channel)
		return -ENOMEM;
	*channel = (struct manager_channel){ .events = manager.create_event_channel(),
		                             .watch.ready = channel_is_readable };
	if (!channel->events) {
		int error = errno == ENOENT ? -ENODEV : library_error();
		free(channel);
		return error;
	}
	if (!list_empty(&channels) && !thread_is_service)
		manager_check_soon();
	list_init(&channel->clients);
	list_append(&channels, &channel->in_process);
	service_on_new_credentials(check_channels);
	/* Forked children must not keep the channel: the peer sees a connection end only when no process has it
	 * open. */
	int fd = channel->events->fd = own_fd_private(channel->events->fd), error = fd;
	if (fd >= 0 && (error = sys_set_nonblocking(fd, true)) == 0)
		error = service_watch(&channel->watch, fd, EPOLLIN);
	if (error)
		close_channel(channel);
	else
		*out = channel;
	return error;
}

static void join(struct manager_client *client, struct manager_channel *channel)
{
	if (client->channel)
		list_remove(&client->in_channel);
	client->channel = channel;
	list_append(&channel->clients, &client->in_channel);
}

/* Creates the client's id on `channel`, or moves it there if it exists. */
static int place_on(struct manager_client *client, struct manager_channel *channel)
{
	int result;
	if (client->id) {
		leaf_lock(LEAF_DEVICES); /* manager_disconnect reads the id's channel */
		result = manager.migrate_id(client->id, channel->events) == 0 ? 0 : library_error();
		leaf_unlock(LEAF_DEVICES);
	} else {
		enum rdma_port_space space = client->is_for_datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;
		result = manager.create_id(channel->events, &client->id, client, space) == 0 ? 0 : library_error();
	}
	if (result == 0)
		join(client, channel);
	return result;
}

/* Puts the client's id on a channel that the calling thread may use, other than the one that it is on. */
static int place(struct manager_client *client)
{
	int error;
	list_for_each(node, &channels) {
		struct manager_channel *channel = container_of(node, struct manager_channel, in_process);
		if (channel != client->channel && service_is_watching(&channel->watch) &&
		    (error = place_on(client, channel)) != -EACCES)
			return error;
	}
	struct manager_channel *opened = NULL;
	error = open_channel(&opened);
	return opened ? place_on(client, opened) : error;
}

static int move_clients(struct manager_channel *from)
{
	int result = 0;
	list_for_each(node, &from->clients) {
		struct manager_client *client = container_of(node, struct manager_client, in_channel);
		int error = client->call ? 0 : place(client); /* a move would wait for the call */
		if (error)
			return error;
		result = client->call ? -EBUSY : result;
	}
	return result;
}

static void lose_channel(struct manager_channel *channel, int error)
{
	log_line(LOG_WARN,
	         "cannot use or reopen the RDMA connection manager: %s. Listeners take no more requests over RDMA, and "
	         "open connections are slower to notice a dead peer",
	         error_text(error));
	channel->failures = FAILURES_MAX;
	/* One at a time, since a client's handler may close other clients. */
	struct list untold;
	list_init(&untold);
	list_append_all(&untold, &channel->clients);
	while (!list_empty(&untold)) {
		struct manager_client *client = container_of(untold.next, struct manager_client, in_channel);
		join(client, channel);
		client->take(client, &(struct manager_event){ .type = RDMA_CM_EVENT_CONNECT_ERROR, .error = error });
	}
}

static void check_channel(struct manager_channel *channel)
{
	int error = take_all_events(channel);
	if (!error && (error = service_watch(&channel->watch, channel->events->fd, EPOLLIN)) == 0) {
		channel->failures = 0;
		return;
	}
	service_unwatch(&channel->watch);
	if (error == -EACCES)
		error = move_clients(channel);
	if (!error || channel->failures == FAILURES_MAX)
		return;
	if (error == -EACCES || error == -ENODEV || ++channel->failures == FAILURES_MAX)
		lose_channel(channel, error);
	else
		service_timer_start(&check_timer, deadline_after(RETRY_PAUSE));
}

static void catch_up(struct manager_channel *channel)
{
	take_all_events(channel);
	list_for_each(node, &channel->clients) {
		struct manager_client *client = container_of(node, struct manager_client, in_channel);
		if (atomic_exchange(&client->wants_disconnect, false))
			manager.disconnect(client->id);
	}
}

/* Runs on the service thread, which alone closes channels. */
static void check_channels(void)
{
	if (channels_epoch != process_epoch)
		return;
	list_for_each(node, &channels)
		check_channel(container_of(node, struct manager_channel, in_process));
	/* A listener's unread requests move with it, but their ids stay on the old channel. So they are read before
	 * closing that channel destroys them. */
	list_for_each(node, &channels) {
		struct manager_channel *channel = container_of(node, struct manager_channel, in_process);
		if (service_is_watching(&channel->watch))
			catch_up(channel);
	}
	list_for_each(node, &channels) {
		struct manager_channel *channel = container_of(node, struct manager_channel, in_process);
		if (!service_is_watching(&channel->watch) && list_empty(&channel->clients))
			close_channel(channel);
	}
}

static int prepare(void)
{
	if (channels_epoch != process_epoch)
		list_init(&channels);
	channels_epoch = process_epoch;
	return library_load();
}

int fabric_open(void)
{
	PRESERVE_THREAD_STATE;
	struct manager_channel *channel;
	int error = prepare();
	return error || !list_empty(&channels) ? error : open_channel(&channel);
}

int manager_open_id(struct manager_client *client)
{
	int error = prepare();
	return error ? error : place(client);
}

void manager_adopt_id(struct manager_client *client, const struct manager_event *request)
{
	client->id = request->id;
	client->id->context = client;
	join(client, request->channel);
}

void manager_close_id(struct manager_client *client)
{
	/* An id that this thread cannot destroy goes at its next event, or with its channel. */
	if (client->id && manager.destroy_id(client->id) != 0 &&
	    (errno != EACCES || place(client) != 0 || manager.destroy_id(client->id) != 0))
		client->id->context = NULL;
	client->id = NULL;
	if (!client->channel)
		return;
	list_remove(&client->in_channel);
	if (!service_is_watching(&client->channel->watch) && list_empty(&client->channel->clients))
		manager_check_soon();
	client->channel = NULL;
}

void manager_disconnect(struct manager_client *client)
{
	leaf_lock(LEAF_DEVICES);
	bool is_refused = manager.disconnect(client->id) != 0 && errno == EACCES;
	leaf_unlock(LEAF_DEVICES);
	if (is_refused) {
		client->wants_disconnect = true;
		manager_check_soon();
	}
}

void *fabric_find_route(const union ip_address *from, const union ip_address *to, size_t *size)
{
	PRESERVE_THREAD_STATE;
	union ip_address source = *from, destination = *to;
	struct rdma_addrinfo hints = { .ai_family = to->any.sa_family,
		                       .ai_port_space = RDMA_PS_TCP,
		                       .ai_qp_type = IBV_QPT_RC,
		                       .ai_dst_addr = &destination.any,
		                       .ai_dst_len = ip_address_size(to),
		                       .ai_src_addr = from->any.sa_family ? &source.any : NULL,
		                       .ai_src_len = from->any.sa_family ? ip_address_size(from) : 0 };
	struct rdma_addrinfo *found;
	if (fabric_probe() != 0 || library_load() != 0 || manager.getaddrinfo(NULL, NULL, &hints, &found) != 0)
		return NULL;
	void *route = found->ai_route;
	*size = found->ai_route_len;
	found->ai_route = NULL;
	manager.freeaddrinfo(found);
	return route;
}
