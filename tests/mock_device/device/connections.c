/* The connection manager: addresses, ports, and the handshake that joins two queue pairs. */
#include "mock_device/device/device.h"

#include <arpa/inet.h>
#include <errno.h>
#include <unistd.h>

enum { FIRST_FREE_PORT = 20000, FREE_PORTS = 10000, NO_LISTENER = 8, PEER_REFUSED = 28 };
#define DEVICE_SUBNET 0xc0000200U /* 192.0.2.0/24 */

static bool is_any(const union any_address *address)
{
	return address->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
	                                          : address->v4.sin_addr.s_addr == INADDR_ANY;
}

static bool is_on_device(const union any_address *address)
{
	return address->any.sa_family == AF_INET && ntohl(address->v4.sin_addr.s_addr) >> 8 == DEVICE_SUBNET >> 8;
}

static void announce(const struct object *id, struct connection_event event)
{
	const struct object *channel = object_find(id->parent, CREATE_CHANNEL);
	event.id = id->handle;
	event.own = id->id.own;
	event.peer = id->id.remote;
	if (channel && write(channel->pipe, &event, sizeof event) < 0 && errno != EPIPE)
		complain("an event channel overflowed");
}

static void tell(const struct object *id, enum rdma_cm_event_type type, int status)
{
	announce(id, (struct connection_event){ .type = type, .status = status });
}

/* An offer as its receiver sees it: the reads that one end makes are those that the other answers. */
static struct offer received(struct offer offer)
{
	uint8_t depth = offer.initiator_depth;
	offer.initiator_depth = offer.responder_resources;
	offer.responder_resources = depth;
	return offer;
}

static struct object *listener_for(const union any_address *address)
{
	for (uint32_t handle = 1; handle < handles_used; handle++) {
		struct object *id = object_find(handle, CREATE_ID);
		if (!id || id->id.state != LISTENING || id->id.own.v4.sin_port != address->v4.sin_port)
			continue;
		if (id->id.own.any.sa_family != address->any.sa_family
		            ? id->id.own.any.sa_family == AF_INET6 && !id->id.is_one_family
		            : is_any(&id->id.own) || is_any(address) ||
		                      id->id.own.v4.sin_addr.s_addr == address->v4.sin_addr.s_addr)
			return id;
	}
	return NULL;
}

static int bind_id(struct object *id, union any_address address)
{
	static unsigned ports_used;
	if (!is_any(&address) && !is_on_device(&address))
		return -ENODEV;
	if (address.v4.sin_port && listener_for(&address))
		return -EADDRINUSE;
	if (!address.v4.sin_port)
		address.v4.sin_port = htons((uint16_t)(FIRST_FREE_PORT + ports_used++ % FREE_PORTS));
	id->id.own = address;
	return 0;
}

static int resolve_address(struct object *id, union any_address own, union any_address peer)
{
	if (!is_on_device(&peer)) {
		tell(id, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
		return 0;
	}
	int error = id->id.own.any.sa_family ? 0 : bind_id(id, own);
	if (error)
		return error;
	if (is_any(&id->id.own))
		id->id.own.v4 = (struct sockaddr_in){ AF_INET, id->id.own.v4.sin_port, peer.v4.sin_addr, { 0 } };
	id->id.remote = peer;
	if (peer.v4.sin_addr.s_addr != inet_addr(SILENT_ADDRESS))
		tell(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	return 0;
}

/* iWARP runs over TCP, so a listener takes the TCP port of its number. */
static int take_tcp_port(struct object *id)
{
	int fd = socket(id->id.own.any.sa_family, SOCK_STREAM, 0), yes = 1, only = id->id.is_one_family;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only, sizeof only);
	if (bind(fd, &id->id.own.any, sizeof id->id.own) != 0 || listen(fd, 0) != 0) {
		close(fd);
		return -EADDRINUSE;
	}
	id->id.tcp_port = fd;
	return 0;
}

static int start_listening(struct object *id, bool is_one_family)
{
	id->id.is_one_family = is_one_family;
	int error = listener_for(&id->id.own) ? -EADDRINUSE : is_iwarp ? take_tcp_port(id) : 0;
	if (!error)
		id->id.state = LISTENING;
	return error;
}

static int request_connection(struct object *id, const struct offer *offer)
{
	const struct object *listener = listener_for(&id->id.remote);
	if (!listener) {
		tell(id, RDMA_CM_EVENT_REJECTED, is_iwarp ? -ECONNREFUSED : NO_LISTENER);
		return 0;
	}
	struct object *other = object_new(CREATE_ID, listener->owner, listener->parent);
	other->id.state = REQUESTED;
	other->id.own = id->id.remote;
	other->id.remote = id->id.own;
	other->id.peer = id->handle;
	id->id.state = CONNECTING;
	id->id.peer = other->handle;
	id->id.pair = offer->pair;
	announce(other, (struct connection_event){ .type = RDMA_CM_EVENT_CONNECT_REQUEST,
	                                           .listener = listener->handle,
	                                           .offer = received(*offer) });
	return 0;
}

static void join(const struct object *id, const struct object *other)
{
	struct object *pair = object_find(id->id.pair, CREATE_PAIR);
	if (!pair)
		return;
	pair->pair.peer = other->id.pair;
	pair->pair.id = id->handle;
	if (is_iwarp)
		pair->pair.state = IBV_QPS_RTS;
}

static int establish(struct object *id)
{
	if (id && id->id.state == ACCEPTED) {
		id->id.state = CONNECTED;
		tell(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	}
	return 0;
}

static int accept_request(struct object *id, struct object *other, const struct offer *offer)
{
	if (id->id.state != REQUESTED || !other)
		return -EINVAL;
	id->id.pair = offer->pair;
	id->id.state = ACCEPTED;
	other->id.state = CONNECTED;
	join(id, other);
	join(other, id);
	announce(other, (struct connection_event){ .type = is_iwarp ? RDMA_CM_EVENT_ESTABLISHED
	                                                            : RDMA_CM_EVENT_CONNECT_RESPONSE,
	                                           .offer = received(*offer) });
	return is_iwarp ? establish(id) : 0;
}

static void end_side(struct object *id, bool was_connected)
{
	if (!id || id->id.state == ENDED)
		return;
	id->id.state = ENDED;
	if (was_connected)
		tell(id, RDMA_CM_EVENT_DISCONNECTED, 0);
	else
		tell(id, RDMA_CM_EVENT_REJECTED, is_iwarp ? -ECONNREFUSED : PEER_REFUSED);
	struct object *pair = object_find(id->id.pair, CREATE_PAIR);
	if (is_iwarp && pair)
		fail_pair(pair);
}

void end_connection(struct object *id)
{
	bool was_connected = id->id.state == CONNECTED || id->id.state == ACCEPTED;
	end_side(object_find(id->id.peer, CREATE_ID), was_connected);
	if (was_connected)
		end_side(id, true);
	id->id.state = ENDED;
}

void end_connection_of(const struct object *pair)
{
	struct object *id = object_find(pair->pair.id, CREATE_ID);
	if (id)
		end_connection(id);
}

static int disconnect(struct object *id)
{
	struct object *pair = object_find(id->id.pair, CREATE_PAIR);
	if (is_iwarp && pair && pair->pair.state == IBV_QPS_SQD && pair->pair.first)
		pair->pair.is_closing = true;
	else
		end_connection(id);
	return 0;
}

int obey_for_id(struct object *id, const struct command *command)
{
	struct object *other = object_find(id->id.peer, CREATE_ID);
	switch (command->kind) {
	case BIND:
		return bind_id(id, command->route.own);
	case RESOLVE_ADDRESS:
		return resolve_address(id, command->route.own, command->route.peer);
	case RESOLVE_ROUTE:
		tell(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
		return 0;
	case LISTEN:
		return start_listening(id, command->number);
	case CONNECT:
		return request_connection(id, &command->offer);
	case ACCEPT:
		return accept_request(id, other, &command->offer);
	case ESTABLISH:
		return establish(other);
	case NOTIFY:
		return establish(id);
	default:
		return disconnect(id);
	}
}
