#include "paths/rdma/manager.h"

#include <stdlib.h>

#include "base/own_fd.h"

static struct rdma_event_channel *channel;
static struct service_watch watch;

static void take_event(struct service_watch *unused, uint32_t events)
{
	(void)unused, (void)events;
	struct rdma_cm_event *original;
	if (manager.get_cm_event(channel, &original) != 0)
		return;
	const struct rdma_conn_param *peer = &original->param.conn;
	struct manager_event event = { original->event,           original->status,      original->id,
		                       peer->responder_resources, peer->initiator_depth, { 0 } };
	struct manager_client *client =
		(original->event == RDMA_CM_EVENT_CONNECT_REQUEST ? original->listen_id : original->id)->context;
	if (peer->private_data)
		memcpy(event.private_data, peer->private_data,
		       min_size(peer->private_data_len, sizeof event.private_data));
	manager.ack_cm_event(original);
	client->take(client, &event);
}

static int open_channel(void)
{
	int error = library_load();
	if (error || service_is_watching(&watch))
		return error;
	if (!(channel = manager.create_event_channel()))
		return errno == ENOENT ? -ENODEV : library_error();
	watch.ready = take_event;
	/* Forked children must not keep the channel: the peer sees a connection end only when no process has it
	 * open. */
	error = channel->fd = own_fd_private(channel->fd);
	if (error >= 0 && (error = sys_set_nonblocking(channel->fd, true)) == 0)
		error = service_watch(&watch, channel->fd, EPOLLIN);
	if (error) {
		own_fd_release(&(int){ channel->fd });
		manager.destroy_event_channel(channel);
	}
	return error;
}

int fabric_open(void)
{
	PRESERVE_THREAD_STATE;
	return open_channel();
}

int manager_open_id(struct manager_client *client)
{
	int error = open_channel();
	return error ? error : manager.create_id(channel, &client->id, client, RDMA_PS_TCP) == 0 ? 0 : library_error();
}

void manager_close_id(struct manager_client *client)
{
	if (client->id)
		manager.destroy_id(client->id);
	client->id = NULL;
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
